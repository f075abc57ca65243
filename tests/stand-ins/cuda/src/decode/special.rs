//! The special registers. There are no clocks, because the emulator says nothing about time.

use crate::machine::Special;

pub(super) fn named(name: &str) -> Option<Special> {
    Some(match name {
        "%tid.x" => |at, lane| at.thread(lane)[0],
        "%tid.y" => |at, lane| at.thread(lane)[1],
        "%tid.z" => |at, lane| at.thread(lane)[2],
        "%ntid.x" => |at, _| at.shape.block[0],
        "%ntid.y" => |at, _| at.shape.block[1],
        "%ntid.z" => |at, _| at.shape.block[2],
        "%ctaid.x" => |at, _| at.group[0],
        "%ctaid.y" => |at, _| at.group[1],
        "%ctaid.z" => |at, _| at.group[2],
        "%nctaid.x" => |at, _| at.shape.grid[0],
        "%nctaid.y" => |at, _| at.shape.grid[1],
        "%nctaid.z" => |at, _| at.shape.grid[2],
        "%laneid" => |_, lane| lane,
        "%warpid" => |at, _| at.warp,
        "%smid" => |_, _| 0,
        "%lanemask_eq" => |_, lane| 1 << lane,
        "%lanemask_lt" => |_, lane| !(u32::MAX << lane),
        "%lanemask_le" => |_, lane| u32::MAX >> (31 - lane),
        "%lanemask_gt" => |_, lane| !(u32::MAX >> (31 - lane)),
        "%lanemask_ge" => |_, lane| u32::MAX << lane,
        "%dynamic_smem_size" => |at, _| at.shape.dynamic_shared,
        _ => return None,
    })
}
