// A stand-in libamdhip64, which holds each call to the rules in hip_runtime_api.h of ROCm 6.3.
//
// It knows nothing about Kernova. Work runs only when a call waits for it, and new memory holds bytes
// of 0xff. It loads the code objects of the real hiprtc too, but cannot run them.

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "machine.hpp"

using namespace stand_in;

namespace {

enum Status {
    SUCCESS = 0,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    NO_BINARY = 209,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    NOT_SUPPORTED = 801
};

struct Gpu {
    const char* target;
    // What a code object's header holds for it.
    unsigned machine;
    int wave_size;
};

constexpr Gpu GPUS[] = {
    {"gfx90a:sramecc+:xnack-", 0x3f, 64}, {"gfx942:sramecc+:xnack-", 0x4c, 64}, {"gfx1100", 0x41, 32}};
constexpr int GPU_COUNT = std::size(GPUS);
constexpr size_t MEMORY_BYTES = size_t{8} << 30;
constexpr int MAX_GROUPS[] = {0x7fffffff, 65536, 65536};

using Clock = std::chrono::steady_clock;
using Handle = uintptr_t;

struct Stream {
    int device;
    std::vector<std::function<void()>> work;
};
struct Event {
    int device;
    std::optional<Clock::time_point> time;
};
struct Allocation {
    int device;
    size_t bytes;
};
struct Function {
    Handle module;
    const Kernel* kernel;
};
// Either a library for the host, or the names in a real code object.
struct Module {
    int device;
    void* library;
    std::string symbols;
};

std::mutex mutex;
std::map<Handle, Stream> streams;
std::map<Handle, Event> events;
std::map<Handle, Module> modules;
std::map<Handle, Function> functions;
std::map<char*, Allocation> allocations;
size_t used[GPU_COUNT];
bool is_lost[GPU_COUNT];
// Handles are never used again, so that a stale one shows.
Handle last_handle = 0x1000;
thread_local int device = 0;

template <typename Call> Status locked(Call call) {
    std::lock_guard guard(mutex);
    return is_lost[device] ? ILLEGAL_ADDRESS : call();
}

template <typename T> Status add(std::map<Handle, T>& table, Handle* handle, T object) {
    table.emplace(*handle = ++last_handle, std::move(object));
    return SUCCESS;
}

template <typename T> T& find(std::map<Handle, T>& table, Handle handle) {
    const auto found = table.find(handle);
    require(found != table.end(), "a handle is stale, or of another kind");
    require(found->second.device == device, "a handle belongs to another device than the current one");
    return found->second;
}

void require_memory(const void* start, size_t bytes) {
    auto after = allocations.upper_bound(const_cast<char*>(static_cast<const char*>(start)));
    require(after != allocations.begin(), "an address is in no allocation");
    const auto& [base, allocation] = *--after;
    require(static_cast<const char*>(start) + bytes <= base + allocation.bytes, "a range leaves its allocation");
    require(allocation.device == device, "an allocation belongs to another device than the current one");
}

void drain(Stream& stream) {
    for (const auto& step : std::exchange(stream.work, {})) step();
}

Status enqueue(Handle stream, std::function<void()> step) {
    find(streams, stream).work.push_back(std::move(step));
    return SUCCESS;
}

Status copy(void* to, const void* from, size_t bytes, Handle stream) {
    return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

template <typename T> Status fill(T* to, T value, size_t count, Handle stream) {
    return locked([&] {
        require(reinterpret_cast<uintptr_t>(to) % sizeof(T) == 0, "a fill is misaligned");
        require_memory(to, count * sizeof(T));
        return enqueue(stream, [=] { std::fill_n(to, count, value); });
    });
}

Status load_code_object(Handle* module, const char* image) {
    const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
    if (std::memcmp(image, ELFMAG, SELFMAG) != 0 || header.e_machine != EM_AMDGPU) return INVALID_IMAGE;
    if ((header.e_flags & 0xff) != GPUS[device].machine) return NO_BINARY;
    std::string symbols;
    for (int index = 0; index < header.e_shnum; ++index) {
        const auto& section = reinterpret_cast<const Elf64_Shdr*>(image + header.e_shoff)[index];
        if (section.sh_type == SHT_STRTAB) symbols.append(image + section.sh_offset, section.sh_size);
    }
    return add(modules, module, {device, nullptr, symbols});
}

Status load_host_code(Handle* module, const char* image) {
    const char* const space = std::strchr(image, ' ');
    if (std::string_view(image, space) != GPUS[device].target) return NO_BINARY;
    char* end;
    const size_t bytes = std::strtoul(space, &end, 10);
    std::string path =
        std::filesystem::temp_directory_path() / ("hip-stand-in-" + std::to_string(last_handle) + "-XXXXXX");
    const int file = mkstemp(path.data());
    require(write(file, end + 1, bytes) == ssize_t(bytes), "cannot write a temporary file");
    close(file);
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    unlink(path.c_str());
    require(library, dlerror());
    return add(modules, module, {device, library, ""});
}

}  // namespace

extern "C" {

Status hipRuntimeGetVersion(int* version) { return *version = 60342134, SUCCESS; }
Status hipGetDeviceCount(int* count) { return *count = GPU_COUNT, SUCCESS; }
Status hipGetDevice(int* index) { return *index = device, SUCCESS; }
Status hipSetDevice(int index) { return index < 0 || index >= GPU_COUNT ? INVALID_DEVICE : (device = index, SUCCESS); }

const char* hipGetErrorName(Status status) {
    switch (status) {
        case SUCCESS: return "hipSuccess";
        case OUT_OF_MEMORY: return "hipErrorOutOfMemory";
        case INVALID_DEVICE: return "hipErrorInvalidDevice";
        case INVALID_IMAGE: return "hipErrorInvalidImage";
        case NO_BINARY: return "hipErrorNoBinaryForGpu";
        case NOT_FOUND: return "hipErrorNotFound";
        case ILLEGAL_ADDRESS: return "hipErrorIllegalAddress";
        case NOT_SUPPORTED: return "hipErrorNotSupported";
    }
    return "hipErrorUnknown";
}

const char* hipGetErrorString(Status) { return "said by the stand-in"; }

// The offsets are those of `hipDeviceProp_tR0600`.
Status hipGetDevicePropertiesR0600(char* properties, int index) {
    if (index < 0 || index >= GPU_COUNT) return INVALID_DEVICE;
    std::memset(properties, 0x55, 1472);
    const auto set = [&](size_t offset, const auto& value) { std::memcpy(properties + offset, &value, sizeof(value)); };
    set(0, "HIP stand-in");
    set(288, MEMORY_BYTES);
    set(296, size_t{64} << 10);
    set(308, GPUS[index].wave_size);
    for (size_t offset : {320, 324, 328, 332}) set(offset, MAX_THREADS);
    set(336, MAX_GROUPS);
    std::strcpy(properties + 1160, GPUS[index].target);
    return SUCCESS;
}

Status hipStreamCreateWithFlags(Handle* stream, unsigned flags) {
    require(flags <= 1, "a stream's flags are unknown");
    return locked([&] { return add(streams, stream, {device, {}}); });
}

Status hipStreamSynchronize(Handle stream) {
    return locked([&] { return drain(find(streams, stream)), SUCCESS; });
}

Status hipStreamDestroy(Handle stream) {
    return locked([&] { return drain(find(streams, stream)), streams.erase(stream), SUCCESS; });
}

Status hipMemGetInfo(size_t* free, size_t* total) {
    return locked([&] { return *free = MEMORY_BYTES - used[device], *total = MEMORY_BYTES, SUCCESS; });
}

Status hipMalloc(char** address, size_t bytes) {
    return locked([&] {
        if (bytes > MEMORY_BYTES - used[device]) return OUT_OF_MEMORY;
        require(bytes > 0 && posix_memalign(reinterpret_cast<void**>(address), 256, bytes) == 0, "cannot allocate");
        std::memset(*address, 0xff, bytes);
        allocations[*address] = {device, bytes};
        return used[device] += bytes, SUCCESS;
    });
}

// It waits for the whole device.
Status hipFree(char* address) {
    return locked([&] {
        const auto found = allocations.find(address);
        require(found != allocations.end(), "hipFree was given no allocation's start");
        for (auto& [handle, stream] : streams)
            if (stream.device == found->second.device) drain(stream);
        used[found->second.device] -= found->second.bytes;
        return allocations.erase(found), std::free(address), SUCCESS;
    });
}

Status hipMemcpyHtoDAsync(char* to, const char* from, size_t bytes, Handle stream) {
    return locked([&] { return require_memory(to, bytes), copy(to, from, bytes, stream); });
}

Status hipMemcpyDtoHAsync(char* to, const char* from, size_t bytes, Handle stream) {
    return locked([&] { return require_memory(from, bytes), copy(to, from, bytes, stream); });
}

Status hipMemcpyDtoDAsync(char* to, const char* from, size_t bytes, Handle stream) {
    require(to + bytes <= from || from + bytes <= to, "the ranges of a copy overlap");
    return locked(
        [&] { return require_memory(to, bytes), require_memory(from, bytes), copy(to, from, bytes, stream); });
}

Status hipMemsetD8Async(uint8_t* to, uint8_t value, size_t count, Handle stream) {
    return fill(to, value, count, stream);
}
Status hipMemsetD16Async(uint16_t* to, uint16_t value, size_t count, Handle stream) {
    return fill(to, value, count, stream);
}
Status hipMemsetD32Async(int* to, int value, size_t count, Handle stream) { return fill(to, value, count, stream); }

Status hipModuleLoadData(Handle* module, const char* image) {
    constexpr size_t LENGTH = sizeof(CODE_MAGIC) - 1;
    const bool is_for_host = std::strncmp(image, CODE_MAGIC, LENGTH) == 0;
    return locked(
        [&] { return is_for_host ? load_host_code(module, image + LENGTH) : load_code_object(module, image); });
}

Status hipModuleGetFunction(Handle* function, Handle module, const char* name) {
    return locked([&] {
        const Module& loaded = find(modules, module);
        const void* kernel =
            loaded.library ? dlsym(loaded.library, (name + std::string("_stand_in")).c_str()) : nullptr;
        // A code object has a descriptor for each kernel.
        if (!kernel && loaded.symbols.find(name + std::string(".kd")) == std::string::npos) return NOT_FOUND;
        return add(functions, function, {module, static_cast<const Kernel*>(kernel)});
    });
}

Status hipModuleUnload(Handle module) {
    return locked([&] {
        if (void* library = find(modules, module).library) dlclose(library);
        std::erase_if(functions, [&](const auto& function) { return function.second.module == module; });
        return modules.erase(module), SUCCESS;
    });
}

Status hipModuleLaunchKernel(Handle function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                             unsigned depth, unsigned shared_bytes, Handle stream, void** arguments, void** extra) {
    return locked([&] {
        require(functions.contains(function), "a function is stale");
        const Function called = functions[function];
        const int wave_size = GPUS[find(modules, called.module).device].wave_size;
        if (!called.kernel) return NOT_SUPPORTED;
        require(arguments && !extra && shared_bytes == 0, "here a launch takes `kernelParams` and no dynamic memory");
        const uint64_t groups[] = {x, y, z}, size[] = {width, height, depth};
        for (int axis = 0; axis < 3; ++axis) {
            require(groups[axis] > 0 && groups[axis] <= uint64_t(MAX_GROUPS[axis]),
                    "an axis has no groups or too many");
            require(size[axis] > 0 && groups[axis] * size[axis] < uint64_t{1} << 32, "an axis has no threads or 2^32");
        }
        require(size[0] * size[1] * size[2] <= std::min(MAX_THREADS, called.kernel->max_threads),
                "a group is too large");
        std::vector<std::vector<char>> copies;
        for (unsigned index = 0; index < called.kernel->parameter_count; ++index) {
            const auto [bytes, is_pointer] = called.kernel->parameters[index];
            if (is_pointer) require_memory(*static_cast<void**>(arguments[index]), 0);
            copies.emplace_back(static_cast<char*>(arguments[index]), static_cast<char*>(arguments[index]) + bytes);
        }
        return enqueue(stream, [=]() mutable {
            require(modules.contains(called.module), "a module was unloaded before its kernel ran");
            std::vector<void*> pointers;
            for (auto& bytes : copies) pointers.push_back(bytes.data());
            Runner::run(*called.kernel, {x, y, z}, {width, height, depth}, wave_size, pointers.data());
        });
    });
}

Status hipEventCreate(Handle* event) {
    return locked([&] { return add(events, event, {device, {}}); });
}
Status hipEventDestroy(Handle event) {
    return locked([&] { return find(events, event), events.erase(event), SUCCESS; });
}

Status hipEventRecord(Handle event, Handle stream) {
    return locked([&] {
        find(events, event).time.reset();
        return enqueue(stream, [=] {
            if (events.contains(event)) events[event].time = Clock::now();
        });
    });
}

Status hipEventElapsedTime(float* milliseconds, Handle start, Handle stop) {
    return locked([&] {
        const auto from = find(events, start).time, to = find(events, stop).time;
        require(from && to, "an event was read before it was reached");
        return *milliseconds = std::chrono::duration<float, std::milli>(*to - *from).count(), SUCCESS;
    });
}

// For tests: the streams, events, modules and allocations that have not been given back.
size_t stand_in_live_objects() {
    std::lock_guard guard(mutex);
    return streams.size() + events.size() + modules.size() + allocations.size();
}

// For tests: every later call on a device fails, as after a bad access.
void stand_in_lose_device(int index) {
    std::lock_guard guard(mutex);
    is_lost[index] = true;
}
}
