#include "driver/cuda_graph.h"

#include <utility>

#include "base/error.h"
#include "base/shared_library.h"

namespace fusewright::cuda {
namespace {

constexpr int kFirstDriverToRecordOverlap = 12030;
constexpr unsigned kNonBlockingStream = 1;  // CU_STREAM_NON_BLOCKING
constexpr int kRecordsThisThread = 1;       // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL

struct LaunchAttribute {
  int id = 6;  // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
  alignas(8) std::array<int, 16> value = {1};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct GraphApi {
  Result (*stream_create)(Stream*, unsigned flags);
  Result (*stream_destroy)(Stream);
  Result (*begin_capture)(Stream, int mode);
  Result (*end_capture)(Stream, void** graph);
  Result (*instantiate)(void** executable, void* graph, uint64_t flags);
  Result (*destroy)(void* graph);
  Result (*destroy_executable)(void* executable);
  Result (*launch)(void* executable, Stream);
};

const GraphApi& graph_api() {
  static const GraphApi bound = [] {
    const SharedLibrary library = SharedLibrary::open("libcuda.so.1");
    GraphApi driver{};
    library.bind(driver.stream_create, "cuStreamCreate");
    library.bind(driver.stream_destroy, "cuStreamDestroy_v2");
    library.bind(driver.begin_capture, "cuStreamBeginCapture_v2");
    library.bind(driver.end_capture, "cuStreamEndCapture");
    library.bind(driver.instantiate, "cuGraphInstantiateWithFlags");
    library.bind(driver.destroy, "cuGraphDestroy");
    library.bind(driver.destroy_executable, "cuGraphExecDestroy");
    library.bind(driver.launch, "cuGraphLaunch");
    return driver;
  }();
  return bound;
}

}  // namespace

bool can_overlap_launches(int ordinal) {
  int device = 0;
  int major = 0;
  int version = 0;
  api().device_get(&device, ordinal);
  api().device_get_attribute(&major, DeviceAttribute::kCapabilityMajor, device);
  api().driver_get_version(&version);
  return major >= 9 && version >= kFirstDriverToRecordOverlap;
}

void launch_overlapping(Function function, const LaunchShape& shape, void** arguments, Stream stream) {
  static const auto launch_with = [] {
    Result (*bound)(const LaunchConfig*, Function, void** arguments, void** extra) = nullptr;
    SharedLibrary::open("libcuda.so.1").bind(bound, "cuLaunchKernelEx");
    return bound;
  }();
  const LaunchAttribute starts_early;
  const LaunchConfig config{shape.grid, {shape.threads, 1, 1}, shape.shared_bytes, stream, &starts_early, 1};
  check(launch_with(&config, function, arguments, nullptr), "launching a kernel");
}

std::unique_ptr<Graph> Graph::record(Stream& stream, const std::function<void()>& launches) {
  const Stream given = stream;
  const GraphApi* driver = nullptr;
  bool is_whole = false;
  try {
    driver = &graph_api();
    check(driver->stream_create(&stream, kNonBlockingStream), "making a stream");
    check(driver->begin_capture(stream, kRecordsThisThread), "recording launches");
    launches();
    is_whole = true;
  } catch (const Error&) {
    is_whole = false;  // A real fault shows when the launches are made singly.
  }
  const Stream recorder = std::exchange(stream, given);
  if (driver == nullptr || recorder == given) return nullptr;
  void* recorded = nullptr;
  auto graph = std::make_unique<Graph>();
  is_whole = driver->end_capture(recorder, &recorded) == 0 && is_whole &&
             driver->instantiate(&graph->executable_, recorded, 0) == 0;
  if (recorded != nullptr) driver->destroy(recorded);
  driver->stream_destroy(recorder);
  return is_whole ? std::move(graph) : nullptr;
}

Graph::~Graph() {
  if (executable_ != nullptr) graph_api().destroy_executable(executable_);
}

void Graph::launch(Stream stream) const {
  check(graph_api().launch(executable_, stream), "launching a graph");
}

}  // namespace fusewright::cuda
