// What python/fusewright/_host/instruments.py calls: JSON in, JSON out.

#include <map>

#include "base/error.h"
#include "base/json.h"
#include "measure/instruments.h"

namespace fusewright {
namespace {

using Callback = int (*)();  // Returns nonzero if the Python call raised.

Instruments& instruments_for(const Json& request) {
  // Never destroyed: the driver may have shut down by the time that this library is.
  static auto& opened = *new std::map<std::optional<int>, Instruments>;
  const std::optional<int> gpu =
      request.at("gpu").is_null() ? std::nullopt : std::optional(request["gpu"].get<int>());
  if (!opened.contains(gpu)) opened[gpu] = open_instruments(gpu, {request.at("nvrtc"), request.at("cupti")});
  if (gpu) cuda::use_device(*gpu);
  return opened[gpu];
}

DType dtype_at(const Json& request, const char* key) {
  const std::string name = request.at(key);
  if (const auto dtype = dtype_named(name)) return *dtype;
  throw input_error("outputs of type {} cannot be compared", name);
}

Json answer(const Json& request, Callback callback) {
  if (request.at("do") == "compile") {
    compile_instruments(request.at("gpu"), {request.at("nvrtc"), request.at("cupti")});
    return {};
  }
  const Instruments& instruments = instruments_for(request);
  if (request.at("do") == "read") return instruments.timer->plain_read_us(request.at("bytes"));
  if (request.at("do") == "forget") {
    instruments.timer->forget_activity();
    return {};
  }
  if (request.at("do") == "compare") {
    const auto address = [&](const char* key) {
      return reinterpret_cast<const void*>(request.at(key).get<uintptr_t>());
    };
    return instruments.comparer->compare({address("value"), address("eager"), address("truth"),
                                          request.at("count"), dtype_at(request, "dtype"),
                                          dtype_at(request, "truth_dtype"), request.value("allowance", 0.0)});
  }
  const auto call = [&] {
    if (callback() != 0) throw input_error("the timed call raised");
  };
  if (request.at("do") == "time once") {
    // The callback's second run fills a table: a count, then that many transfers.
    const auto results = [&] {
      call();
      const auto* table = reinterpret_cast<const size_t*>(request.at("table").get<uintptr_t>());
      const auto* first = reinterpret_cast<const Transfer*>(table + 1);
      return std::vector<Transfer>(first, first + *table);
    };
    Timing timing = instruments.timer->time_once({call, results, request.at("gate_seconds")});
    if (request.at("listing") == false) timing.activities.clear();
    return timing;
  }
  return instruments.timer->time(call, {request.at("warm_up_runs"), request.at("min_runs"),
                                        request.at("max_runs"), request.at("seconds")});
}

}  // namespace
}  // namespace fusewright

// The reply stays valid until this thread's next call.
extern "C" __attribute__((visibility("default"))) const char* fusewright_instruments(
    const char* request, fusewright::Callback callback) {
  using namespace fusewright;
  thread_local std::string reply;
  try {
    reply = dump_json({{"result", answer(parse_json(request, "a request"), callback)}});
  } catch (const Error& error) {
    reply = dump_json(
        {{"error", error.what()}, {"kind", error.fault() == Fault::kInput ? "input" : "environment"}});
  } catch (const std::exception& error) {
    reply = dump_json({{"error", error.what()}, {"kind", "internal"}});
  }
  return reply.c_str();
}
