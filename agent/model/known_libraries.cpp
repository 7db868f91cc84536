#include "agent/model/known_libraries.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "agent/base/text.h"

namespace oomcast {
namespace {

constexpr const char* kServeOthers =
    "ld-*|libc.so*|libc-2*|libm.so*|libm-2*|libpthread*|*libstdc++*|*libc++*|*libgcc_s*|*libgomp*|"
    "*libomp*|*libiomp*|*libtbb*|*libffi*|libz.*|*libabsl_*|*libprotobuf*|*openblas*|numpy/*";
constexpr const char* kAllocators = "*jemalloc*|*tcmalloc*|*mimalloc*";
constexpr const char* kPools = "*libarrow.so*";

constexpr const char* kJaxFiles = "jaxlib/*|jax_plugins/*|*libjax*";
constexpr const char* kTorchFiles = "torch/*|libtorch*|libc10*";
constexpr const char* kTensorFlowFiles = "tensorflow/*|*libtensorflow*";
constexpr const char* kArrowFiles = "pyarrow/*|libarrow*|libparquet*";
constexpr const char* kFfmpegFiles = "av/*|*libav[cdfu]*|*libsw[sr]*";

constexpr const char* kPadShapes =
    "JAX compiles a program for each new shape or function: pad inputs to a few shapes and call "
    "jax.jit outside the loop, or call jax.clear_caches() every few steps.";
constexpr const char* kCompileLess =
    "torch.compile keeps a graph for each new shape, value or function: compile once, outside the "
    "loop, with dynamic=True. If that is not possible, call torch.compiler.reset() every few "
    "steps.";
constexpr const char* kFindTensors =
    "What keeps these tensors is not known: look for an autograd graph that is never freed, as "
    "after create_graph=True, and for a cache or hook that stores them.";
constexpr const char* kResetMetric =
    "If {owner} is a torchmetrics metric, it keeps every prediction: call its reset() after each "
    "epoch's compute(). Otherwise clear the list once it has been used.";
constexpr const char* kBuildOnce =
    "TensorFlow keeps a graph for each new function, shape or Python argument: make the "
    "tf.function or the Keras model once, outside the loop, pass it tensors, and give it an "
    "input_signature with None for the lengths that vary. Between models call "
    "keras.backend.clear_session(), and then set the seed and the dtype policy again.";

// The first row that matches counts. No remedy may drop what still waits to be consumed, or change
// a result without saying so.
constexpr std::array kKnownHolders{
    KnownHolder{.library = "JAX",
                .what = "XLA's compiled programs",
                .files = kJaxFiles,
                .handle = "PjitFunction",
                .remedy = "{name} is compiled again for each new shape or static argument: pad its "
                          "inputs to a few shapes, or call jax.clear_caches() every few steps."},
    KnownHolder{.library = "JAX",
                .what = "XLA's compiled programs",
                .files = kJaxFiles,
                .remedy = kPadShapes},
    KnownHolder{.name = "*",
                .module = "jax._src.core|jax._src.pjit|jax._src.interpreters.*|"
                          "jax._src.linear_util|jax._src.source_info_util",
                .remedy = kPadShapes},
    KnownHolder{.library = "JAX",
                .what = "JAX's arrays",
                .files = kJaxFiles,
                .classes = "xla::*Memory|xla::*Cpu*Memory*|xla::*Cpu*Buffer*",
                .is_guess = true,
                .remedy = "What keeps these arrays is not known: jax.live_arrays() lists them."},

    KnownHolder{.library = "oneDNN",
                .what = "oneDNN's kernels for each shape",
                .classes = "dnnl::*|ideep::*|Xbyak::*",
                .remedy = "oneDNN keeps kernels for each new input shape: pad inputs to a few "
                          "shapes, or run with ONEDNN_PRIMITIVE_CACHE_CAPACITY=0 and "
                          "LRU_CACHE_CAPACITY=1 in the environment."},

    KnownHolder{.library = "PyTorch",
                .what = "the PyTorch profiler's events",
                .files = kTorchFiles,
                .handle = "profile",
                .none_while_on = "kineto_results",
                .remedy = "A profiler keeps every event while it records: give torch.profiler."
                          "profile schedule=torch.profiler.schedule(wait=1, warmup=1, active=3, "
                          "repeat=1) and call its step() after each batch, or remove it."},
    KnownHolder{.library = "PyTorch",
                .what = "PyTorch's autograd graphs",
                .classes = "torch::autograd::*",
                .remedy = "Something keeps the graph of every step: run what needs no gradient "
                          "under torch.no_grad(), and detach() what is carried to the next step."},
    KnownHolder{.library = "PyTorch",
                .what = "TorchScript's graphs",
                .classes = "torch::jit::*",
                .remedy = "TorchScript keeps each graph that it has made: call torch.jit.trace or "
                          "torch.jit.script once, outside the loop."},
    KnownHolder{.library = "PyTorch",
                .what = "PyTorch's tensors",
                .files = kTorchFiles,
                .is_guess = true,
                .remedy = kFindTensors},
    KnownHolder{.name = "Tensor", .keeping = Keeping::native, .remedy = kFindTensors},
    KnownHolder{.library = "PyTorch",
                .what = "the guards of torch.compile",
                .classes = "torch::dynamo::*",
                .remedy = kCompileLess},
    KnownHolder{.name = "*",
                .module = "torch._dynamo*|torch._inductor*|torch._functorch*|torch._subclasses*|"
                          "torch._guards|torch.fx*",
                .remedy = kCompileLess},
    KnownHolder{.name = "*_hooks*",  // of PyTorch's modules and tensors
                .remedy = "Register each hook once, or call remove() on the handle that "
                          "registering returns."},
    KnownHolder{.name = "*.preds|*.target", .is_common_name = true, .remedy = kResetMetric},

    KnownHolder{.library = "TensorFlow",
                .what = "tf.data's buffers",
                .files = kTensorFlowFiles,
                .classes = "tensorflow::*Buffer|tensorflow::data::*",
                .handle = "OwnedIterator",
                .remedy = "tf.data keeps every element that is in a shuffle buffer or in cache(). "
                          "Shuffle file names or indices before the map() that loads them, or "
                          "lower buffer_size, which mixes less. Remove cache(), or give it the "
                          "name of a new file."},
    KnownHolder{.library = "TensorFlow",
                .what = "TensorFlow's tensors",
                .classes = "tensorflow::*Buffer",
                .is_guess = true,
                .remedy = "What keeps these tensors is not known: look for a GradientTape that "
                          "stays open, or a list that stores them."},
    KnownHolder{.library = "TensorFlow",
                .what = "TensorFlow's graphs",
                .files = kTensorFlowFiles,
                .remedy = kBuildOnce},
    KnownHolder{.name = "*",
                .module = "tensorflow.python.framework.*|tensorflow.python.eager.polymorphic*|"
                          "tensorflow.core.function.*",
                .remedy = kBuildOnce},

    KnownHolder{.library = "Arrow",
                .what = "Parquet's metadata",
                .classes = "parquet::format::*|parquet::*MetaData*",
                .remedy = "Parquet keeps the metadata of every row group until the file is closed: "
                          "collect many rows for each write_table(), or start a new file now and "
                          "then."},
    KnownHolder{.library = "Arrow",
                .what = "Arrow's buffers",
                .files = kArrowFiles,
                .remedy = "If you scan a dataset, the scanner reads ahead without limit: use "
                          "pyarrow.parquet.ParquetFile(path).iter_batches() on each file. If you "
                          "collect tables, write each to a file as it comes. With `datasets`, "
                          "leave keep_in_memory off, and give map() a cache_file_name."},
    KnownHolder{.name = "*.mem_buffer",  // of BufferShuffledExamplesIterable
                .remedy = "A stream of `datasets` keeps buffer_size examples in each worker: "
                          "shuffle() before the map() that loads them, or lower buffer_size, which "
                          "mixes less."},
    KnownHolder{.name = "EvalLoopContainer.*",  // of Transformers
                .keeping = Keeping::array,
                .remedy = "The Trainer keeps every batch's logits for compute_metrics: keep less "
                          "of each with preprocess_logits_for_metrics."},
    KnownHolder{.library = "tokenizers",
                .what = "the caches of tokenizers",
                .files = "tokenizers/*",
                .remedy = "Each tokenizer has a cache of words: load one tokenizer, outside the "
                          "loop, and call its model._resize_cache(0) before it encodes."},

    KnownHolder{.library = "FFmpeg",
                .what = "FFmpeg's frames and decoders",
                .files = kFfmpegFiles,
                .remedy = "FFmpeg keeps the frames of a container until it is closed and "
                          "collected: open each in a `with` block, and call gc.collect() every few "
                          "files. If you push frames into a filter graph, pull all that it has."},
    KnownHolder{.library = "OpenCV",
                .what = "OpenCV's matrices",
                .files = "cv2/*|*libopencv*",
                .remedy = "An object of OpenCV keeps what it is given: clear() a matcher before "
                          "its next add(), and release() each VideoCapture and VideoWriter."},
    KnownHolder{.library = "HDF5",
                .what = "HDF5's caches",
                .files = "h5py/*|*libhdf5*",
                .remedy = "HDF5 has caches for each open file and dataset: open each file in a "
                          "`with` block for the read, and do not use driver=\"core\"."},
    KnownHolder{.library = "libxml2",
                .what = "the trees of libxml2",
                .files = "lxml/*|*libxml2*",
                .remedy = "lxml keeps the whole tree while any element of it is in use, under "
                          "iterparse() too: call clear() on each element once it has been used."},

    KnownHolder{.name = "*Gcf.figs",
                .remedy = "pyplot keeps every figure until it is closed: call plt.close(fig) after "
                          "saving it."},
    KnownHolder{.name = "*",
                .type = "_tee",
                .remedy = "itertools.tee keeps every item that {name} has not yet read: make a new "
                          "iterator when it is needed, in place of that copy."},
    KnownHolder{.name = "*",
                .keeping = Keeping::cycle,
                .remedy =
                    "itertools.cycle keeps every item of its first pass: replace it with "
                    "`while True: yield from iterable`. That needs an iterable that can "
                    "start again, such as a DataLoader; make a generator anew for each pass."},
    KnownHolder{.name = "*",
                .keeping = Keeping::lru_cache,
                .remedy = "The cache of {name} keeps its arguments and results: give lru_cache a "
                          "small maxsize, or remove it."},
    KnownHolder{.name = "atexit.*",
                .remedy = "atexit keeps each callback and its arguments until the program ends: "
                          "call atexit.unregister() once an object has been closed, or register "
                          "one callback for all."},
    KnownHolder{.name = "*_work_queue*",  // of concurrent.futures
                .keeping = Keeping::queue,
                .remedy = "{name} is filled faster than it is emptied: wait for earlier futures "
                          "before submitting more."},
    KnownHolder{.name = "*._taskqueue",  // of multiprocessing's Pool
                .keeping = Keeping::queue,
                .remedy = "{name} is filled faster than it is emptied: call get() on earlier "
                          "results before the next apply_async()."},
    KnownHolder{.name = "*",
                .type = "IMap*",
                .keeping = Keeping::queue,
                .remedy = "{name} is filled faster than it is emptied: Pool.imap reads all its "
                          "input without waiting for you. Give it one slice of the input at a "
                          "time, with itertools.islice, and take each slice's results before the "
                          "next."}};

bool matches(const char* patterns, const std::string& text) {
  return *patterns != 0 && std::ranges::any_of(split(patterns, '|'), [&](std::string_view pattern) {
    return fnmatch(std::string(pattern).c_str(), text.c_str(), 0) == 0;
  });
}

const KnownHolder* first_row(const auto& fits) {
  const auto* found = std::ranges::find_if(kKnownHolders, fits);
  return found != kKnownHolders.end() ? found : nullptr;
}

}  // namespace

const Handle* handle_of(const KnownHolder& known, std::span<const Handle> handles) {
  const auto found = std::ranges::find_if(
      handles, [&](const Handle& handle) { return matches(known.handle, handle.type); });
  return found != handles.end() ? &*found : nullptr;
}

const KnownHolder* known_holder(const NativeOwner& owner, std::span<const Handle> handles) {
  const auto fits = [&](const KnownHolder& row, bool by_class) {
    return (by_class ? matches(row.classes, owner.type) : *row.classes == 0) &&
           (matches(row.files, owner.file) || (by_class && *row.files == 0)) &&
           (*row.handle == 0 || handle_of(row, handles) != nullptr);
  };
  const KnownHolder* found = first_row([&](const KnownHolder& row) { return fits(row, true); });
  return found != nullptr ? found
                          : first_row([&](const KnownHolder& row) { return fits(row, false); });
}

std::string matching_name(const KnownHolder& known, const HeldObjects& held) {
  for (const std::string_view part : split(held.name, '+')) {
    if (std::string name(trim(part)); matches(known.name, name)) return name;
  }
  return "";
}

const KnownHolder* known_holder(const HeldObjects& held) {
  return first_row([&](const KnownHolder& row) {
    return row.keeping == held.keeping && matches(row.type, held.type) &&
           matches(row.module, held.module) &&
           (!row.is_common_name || (held.scope == Scope::attribute && !held.graphs)) &&
           !matching_name(row, held).empty();
  });
}

const KnownHolder* row_of_handle(const std::string& type) {
  return first_row([&](const KnownHolder& row) { return matches(row.handle, type); });
}

std::string_view library_of(const std::string& file) {
  const auto* found = first_row([&](const KnownHolder& row) { return matches(row.files, file); });
  return found != nullptr ? found->library : "";
}

bool serves_other_libraries(const std::string& file) {
  return matches(kServeOthers, file) || replaces_malloc(file);
}

bool replaces_malloc(const std::string& file) {
  return matches(kAllocators, file);
}

bool has_own_pool(const std::string& file) {
  return matches(kPools, file) || replaces_malloc(file);
}

}  // namespace oomcast
