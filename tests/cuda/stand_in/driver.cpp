/* A stand-in for libcuda.so.1, with two devices. It includes NVIDIA's header, so the compiler checks each signature.
 *
 * A stream's work runs only when something waits for it. So an error comes late, as on a GPU, and a missing wait between
 * streams gives a wrong result. Where CUDA leaves a misuse undefined, this refuses it. */
#include "machine.hpp"

#include <algorithm>
#include <cuda.h>
#include <deque>
#include <dlfcn.h>
#include <elf.h>
#include <functional>
#include <memory>
#include <mutex>
#include <unistd.h>
#include <utility>

using Work = std::function<void()>;
constexpr int DEVICES = 2;
constexpr size_t MOST_QUEUED = 4096;

struct CUstream_st {
    CUcontext context = nullptr;
    bool is_blocking = true; /* whether it takes turns with the legacy stream */
    std::deque<Work> queue;
    uint64_t done = 0;
    CUgraph capture = nullptr;

    uint64_t given() const { return done + queue.size(); }
};

struct CUctx_st {
    CUstream_st legacy, per_thread;
    std::vector<CUstream> streams;
    CUresult fault = CUDA_SUCCESS;
    size_t used = 0;
};

struct CUevent_st {
    CUstream stream = nullptr;
    uint64_t count = 0;
};

struct CUgraph_st {
    std::vector<Work> steps;
};

struct CUgraphExec_st : CUgraph_st {};
struct CUmod_st : Module {};

struct Allocation {
    char *bytes;
    size_t size;
    int device;
};

static CUctx_st contexts[DEVICES];
static thread_local std::vector<CUcontext> stack;
static std::vector<Allocation> allocations; /* none is used twice, so that a freed address stays illegal */
static std::recursive_mutex mutex;
static pid_t process;
static size_t capacity;
static bool is_idle; /* for timing the work before a launch */

static size_t setting(const char *name, size_t otherwise) { return getenv(name) ? std::stoull(getenv(name)) : otherwise; }

static Allocation *allocation_of(Word address) {
    Word place = (address - FIRST_ALLOCATION) >> ALLOCATION_BITS;
    return place < allocations.size() && allocations[place].bytes ? &allocations[place] : nullptr;
}

char *allocated_memory(Word address, size_t bytes, int device) {
    const Allocation *a = allocation_of(address);
    Word at = address % (Word(1) << ALLOCATION_BITS);
    return a && a->device == device && at + bytes <= a->size ? a->bytes + at : nullptr;
}

static void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) throw otherwise;
}

template <class F> static CUresult without_context(F body) {
    if (!process) return CUDA_ERROR_NOT_INITIALIZED;
    if (process != getpid()) fputs("stand-in GPU: a call after a fork\n", stderr), abort();
    std::lock_guard held(mutex);
    try {
        body();
        return CUDA_SUCCESS;
    } catch (CUresult failure) {
        return failure;
    } catch (const Fault &fault) {
        fprintf(stderr, "stand-in GPU: %s\n", fault.what.c_str());
        return CUresult(fault.code);
    }
}

static CUcontext current() { return stack.back(); }
static int device() { return current() - contexts; }

template <class F> static CUresult call(F body) {
    return without_context([&] {
        require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
        require(!current()->fault, current()->fault);
        body();
        require(!current()->fault, current()->fault);
    });
}

/* Streams */

static CUstream resolved(CUstream stream) {
    if (!stream || stream == CU_STREAM_LEGACY) return &current()->legacy;
    if (stream == CU_STREAM_PER_THREAD) return &current()->per_thread;
    require(std::count(current()->streams.begin(), current()->streams.end(), stream), CUDA_ERROR_INVALID_HANDLE);
    return stream;
}

static void run_until(CUstream stream, uint64_t count) {
    while (stream && stream->done < count) {
        Work work = std::move(stream->queue.front());
        stream->queue.pop_front(), stream->done++;
        try {
            if (!stream->context->fault) work();
        } catch (const Fault &fault) {
            fprintf(stderr, "stand-in GPU: %s\n", fault.what.c_str());
            stream->context->fault = CUresult(fault.code);
        }
    }
}

static void finish(CUstream stream) {
    require(!stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    run_until(stream, stream->given());
}

static void finish_all() {
    for (CUstream stream : current()->streams) finish(stream);
}

static Work waiting_for(CUstream stream, uint64_t count) {
    return [=] { run_until(stream, count); };
}

static void enqueue(CUstream given, Work work) {
    CUstream stream = resolved(given), legacy = &current()->legacy;
    if (stream->capture) return stream->capture->steps.push_back(work);
    for (CUstream other : current()->streams) {
        bool takes_turns = other != stream && (stream == legacy ? other->is_blocking : other == legacy && stream->is_blocking);
        require(!(takes_turns && other->capture), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        if (takes_turns && !other->queue.empty()) stream->queue.push_back(waiting_for(other, other->given()));
    }
    stream->queue.push_back(work);
    if (stream->queue.size() > MOST_QUEUED) finish(stream);
}

static char *reached(Word address, size_t bytes, int device) {
    char *memory = allocated_memory(address, bytes, device);
    if (!memory) throw Fault{CUDA_ERROR_ILLEGAL_ADDRESS, "a copy outside any allocation"};
    return memory;
}

static std::string ptx_in(const char *image) {
    if (std::memcmp(image, ELFMAG, SELFMAG)) return image;
    auto *header = reinterpret_cast<const Elf64_Ehdr *>(image);
    auto *sections = reinterpret_cast<const Elf64_Shdr *>(image + header->e_shoff);
    for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++)
        if (std::string(image + sections[header->e_shstrndx].sh_offset + s->sh_name).starts_with(".nv_debug_ptx_txt")) {
            std::string ptx(image + s->sh_offset, s->sh_size);
            std::replace(ptx.begin(), ptx.end(), '\0', '\n');
            return ptx;
        }
    throw Fault{CUDA_ERROR_INVALID_IMAGE, "a cubin without the PTX that -lineinfo leaves in it"};
}

extern "C" {

/* For the stand-ins of NVIDIA's libraries, whose work is a host function. */
char *stand_in_memory(Word address, size_t bytes) {
    return allocation_of(address) ? allocated_memory(address, bytes, allocation_of(address)->device) : nullptr;
}

/* Each function is here in one version, which is the one that arrayx calls. */
CUresult cuGetProcAddress(const char *name, void **function, int, cuuint64_t, CUdriverProcAddressQueryResult *found) {
    static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!(*function = dlsym(library, name))) *function = dlsym(library, (std::string(name) + "_v2").c_str());
    if (found) *found = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
    if (process) return process == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
    if (const char *visible = getenv("CUDA_VISIBLE_DEVICES"); visible && !*visible) return CUDA_ERROR_NO_DEVICE;
    capacity = setting("STAND_IN_BYTES", size_t(4) << 30), is_idle = setting("STAND_IN_IDLE", 0);
    for (CUctx_st &c : contexts) c.streams = {&c.legacy, &c.per_thread}, c.legacy.context = c.per_thread.context = &c;
    process = getpid();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { return *version = setting("STAND_IN_VERSION", CUDA_VERSION), CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int *count) {
    return without_context([&] { *count = DEVICES; });
}

CUresult cuDeviceGet(CUdevice *found, int ordinal) {
    return without_context([&] { require(ordinal >= 0 && ordinal < DEVICES, CUDA_ERROR_INVALID_DEVICE), *found = ordinal; });
}

CUresult cuDeviceGetName(char *name, int size, CUdevice) {
    return without_context([&] { snprintf(name, size, "Stand-in GPU"); });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    return without_context([&] { *bytes = capacity; });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    return without_context([&] {
        int capability = setting("STAND_IN_CAPABILITY", 90);
        switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 8; break;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = 48 << 10; break;
        default: require(false, CUDA_ERROR_NOT_SUPPORTED);
        }
    });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    return without_context([&] { *context = contexts + device; });
}

CUresult cuCtxPushCurrent(CUcontext context) {
    return without_context([&] { stack.push_back(context); });
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    return without_context([&] { require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT), *context = current(), stack.pop_back(); });
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    return without_context([&] { *context = stack.empty() ? nullptr : current(); });
}

CUresult cuCtxSynchronize() { return call(finish_all); }

/* Memory */

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    return call([&] {
        require(size), require(size <= capacity - current()->used, CUDA_ERROR_OUT_OF_MEMORY);
        *address = FIRST_ALLOCATION + (Word(allocations.size()) << ALLOCATION_BITS);
        allocations.push_back({static_cast<char *>(std::memset(malloc(size), 0xff, size)), size, device()});
        current()->used += size;
    });
}

CUresult cuMemFree(CUdeviceptr address) {
    return call([&] {
        require(allocated_memory(address, 1, device()) && address % (Word(1) << ALLOCATION_BITS) == 0);
        finish_all();
        Allocation *a = allocation_of(address);
        free(a->bytes), a->bytes = nullptr, current()->used -= a->size;
    });
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    return without_context([&] {
        require(stand_in_memory(address, 1) && attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        *static_cast<int *>(value) = allocation_of(address)->device;
    });
}

/* The host's side of a copy is touched late too, as it would be if it were pinned. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return call([&] { enqueue(stream, [=, on = device()] { std::memcpy(reached(to, bytes, on), from, bytes); }); });
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return call([&] { enqueue(stream, [=, on = device()] { std::memcpy(to, reached(from, bytes, on), bytes); }); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return call([&] {
        enqueue(stream, [=, on = device()] { std::memmove(reached(to, bytes, on), reached(from, bytes, on), bytes); });
    });
}

/* Streams and events. Neither is ever freed, as work that is queued may name it. */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    return call([&] {
        current()->streams.push_back(*stream = new CUstream_st);
        (*stream)->context = current(), (*stream)->is_blocking = !(flags & CU_STREAM_NON_BLOCKING);
    });
}

CUresult cuStreamSynchronize(CUstream stream) {
    return call([&] { finish(resolved(stream)); });
}

CUresult cuStreamQuery(CUstream stream) {
    return call([&] { require(resolved(stream)->queue.empty(), CUDA_ERROR_NOT_READY); });
}

CUresult cuEventCreate(CUevent *event, unsigned) {
    return call([&] { *event = new CUevent_st; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return call([&] { enqueue(stream, [] {}), *event = {resolved(stream), resolved(stream)->given()}; });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
    return call([&] { enqueue(stream, waiting_for(event->stream, event->count)); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    return call([&] { enqueue(stream, [=] { function(data); }); });
}

/* Kernels */

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return call([&] {
        auto made = std::make_unique<CUmod_st>();
        made->device = device();
        parse(ptx_in(static_cast<const char *>(image)), *made);
        *module = made.release();
    });
}

CUresult cuModuleUnload(CUmodule module) {
    return call([&] { finish_all(), delete module; });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return call([&] {
        require(module->kernels.contains(name), CUDA_ERROR_NOT_FOUND);
        *function = reinterpret_cast<CUfunction>(&module->kernels[name]);
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **pointers,
                        void **extra) {
    if (is_idle) return CUDA_SUCCESS;
    return call([&] {
        const Kernel *kernel = reinterpret_cast<Kernel *>(function);
        require(kernel->module->device == device(), CUDA_ERROR_INVALID_HANDLE);
        require(blocks && blocks <= INT32_MAX && threads && threads <= kernel->most_threads);
        require(grid_y * grid_z * block_y * block_z == 1 && !shared_bytes && !pointers, CUDA_ERROR_NOT_SUPPORTED);
        require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
                extra[4] == CU_LAUNCH_PARAM_END && *static_cast<size_t *>(extra[3]) == kernel->parameter_bytes);
        std::vector<char> parameters(static_cast<char *>(extra[1]), static_cast<char *>(extra[1]) + kernel->parameter_bytes);
        enqueue(stream, [=] { run_grid(*kernel, parameters, blocks, threads); });
    });
}

/* Graphs */

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
    return call([&] {
        require(resolved(stream) != &current()->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        require(!resolved(stream)->capture, CUDA_ERROR_ILLEGAL_STATE);
        resolved(stream)->capture = new CUgraph_st;
    });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    return call([&] { require(*graph = std::exchange(resolved(stream)->capture, nullptr), CUDA_ERROR_ILLEGAL_STATE); });
}

CUresult cuGraphInstantiate(CUgraphExec *instance, CUgraph graph, unsigned long long) {
    return call([&] { *instance = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
    if (is_idle) return CUDA_SUCCESS;
    return call([&] {
        for (const Work &step : instance->steps) enqueue(stream, step);
    });
}

CUresult cuGraphDestroy(CUgraph graph) {
    return call([&] { delete graph; });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
    return call([&] { delete instance; });
}
}
