fn global_id() -> usize { native }
fn global_id_y() -> usize { native }
fn global_id_z() -> usize { native }
fn global_index<const N: usize>() -> [usize; N] { native }
fn local_id() -> usize { native }
fn local_id_y() -> usize { native }
fn local_id_z() -> usize { native }
fn group_id() -> usize { native }
fn group_id_y() -> usize { native }
fn group_id_z() -> usize { native }
fn group_size() -> usize { native }
fn group_size_y() -> usize { native }
fn group_size_z() -> usize { native }
fn group_count() -> usize { native }
fn group_count_y() -> usize { native }
fn group_count_z() -> usize { native }
fn subgroup_size() -> usize { native }
fn subgroup_id() -> usize { native }
fn subgroup_count() -> usize { native }
fn subgroup_lane() -> usize { native }

fn dot4_i8(a: [i8; 4], b: [i8; 4]) -> i32 { native }

fn barrier() { native }
fn group_sum<T>(value: T) -> T { native }
fn group_min<T>(value: T) -> T { native }
fn group_max<T>(value: T) -> T { native }
fn group_prefix_sum<T>(value: T) -> T { native }
fn subgroup_sum<T>(value: T) -> T { native }
fn subgroup_min<T>(value: T) -> T { native }
fn subgroup_max<T>(value: T) -> T { native }
fn group_any(condition: bool) -> bool { native }
fn group_all(condition: bool) -> bool { native }
fn subgroup_shuffle<T>(value: T, lane: usize) -> T { native }
fn subgroup_shuffle_xor<T>(value: T, mask: usize) -> T { native }
