#include "tune/worker.h"

#include "base/error.h"
#include "base/json.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr Seconds kReferenceLimit{300};

Json reference_to_json(const Reference& reference) {
  Json ranges = Json::array();
  for (const Interval& range : reference.ranges) ranges.push_back({range.low, range.high});
  return {{"plain", plan_to_json(reference.plain)},
          {"exact", plan_to_json(reference.exact)},
          {"ranges", ranges},
          {"positive", reference.wants_positive_inputs},
          {"symbols", reference.symbols},
          {"allowance", reference.allowance}};
}

Reference reference_from_json(const Json& json) {
  Reference reference{plan_from_json(json.at("plain")),
                      plan_from_json(json.at("exact")),
                      {},
                      json.at("positive"),
                      json.at("symbols"),
                      json.at("allowance")};
  for (const Json& range : json.at("ranges")) reference.ranges.push_back({range[0], range[1]});
  return reference;
}

class TrialServer {
 public:
  Json answer(const Json& request) {
    if (request.contains("nvrtc")) {
      const std::optional<int> gpu =
          request["gpu"].is_null() ? std::nullopt : std::optional(request["gpu"].get<int>());
      where_ = {gpu, {request["nvrtc"], request["cupti"]}, {request["triton"][0], request["triton"][1]}};
      return nullptr;
    }
    if (!device_) {
      instruments_ = open_instruments(where_.gpu, where_.libraries);
      device_ = where_.gpu ? gpu_device(*where_.gpu) : cpu_device();
    }
    if (!request.contains("candidate")) {
      bench_.reset();
      if (request.contains("plain"))
        bench_.emplace(*device_, *instruments_.comparer, where_.compiler(), reference_from_json(request));
      return Json::object();
    }
    std::string fault;
    Plan candidate = plan_from_json(request.at("candidate"));
    if (candidate.is_triton()) where_.triton.compile(candidate);
    const std::unique_ptr<Executor> executor = bench_->check(candidate, fault);
    if (!fault.empty()) return {{"fault", fault}};
    const int runs = request.at("runs");
    const TimingEffort effort{.warm_up_runs = 1, .min_runs = 3, .max_runs = runs, .seconds = 0.002 * runs};
    return {{"time_us", instruments_.timer->time([&] { executor->run(); }, effort).median_us()}};
  }

 private:
  TrialDevice where_;
  Instruments instruments_;
  std::unique_ptr<Device> device_;
  std::optional<Bench> bench_;
};

}  // namespace

PlanCompiler TrialDevice::compiler() const {
  if (!gpu) return cpu_plan_compiler();
  return [cuda = cuda_plan_compiler(libraries.nvrtc), by_triton = triton](Plan plan) {
    return plan.is_triton() ? by_triton.compile(plan) : cuda(plan);
  };
}

TrialWorker::TrialWorker(TrialDevice device) : device_(std::move(device)) {}

TrialWorker::~TrialWorker() = default;

void TrialWorker::start() {
  auto [channel, far_end] = Channel::make_pair();
  channel_ = std::make_unique<Channel>(std::move(channel));
  process_ = std::make_unique<ChildProcess>(ProcessOptions{.command = {own_executable(), kTrialWorkerCommand},
                                                           .descriptors = {{3, far_end.get()}}});
  channel_->send({{"gpu", device_.gpu ? Json(*device_.gpu) : Json()},
                  {"nvrtc", device_.libraries.nvrtc},
                  {"cupti", device_.libraries.cupti},
                  {"triton", Json::array({device_.triton.version, device_.triton.target})}});
}

Json TrialWorker::ask(const Json& request, Seconds limit) {
  if (!process_) start();
  channel_->send(request);
  Json reply;
  const Channel::Status status = channel_->receive(reply, limit);
  if (status == Channel::Status::kReceived && !reply.contains("fatal")) return reply;
  const std::string fault =
      status == Channel::Status::kTimedOut ? fmt::format("it did not finish in {:.0f} s", limit.count())
      : status == Channel::Status::kClosed ? "its process " + process_->wait().describe()
                                           : reply["fatal"].get<std::string>();
  process_.reset();
  return {{"fault", fault}};
}

std::string TrialWorker::set_reference(const Reference& reference) {
  reference_ = std::make_unique<Json>(reference_to_json(reference));
  const Stopwatch watch;
  const Json reply = ask(*reference_, kReferenceLimit);
  candidate_limit_ = Seconds(30 + 10 * watch.seconds());
  return reply.value("fault", "");
}

void TrialWorker::forget_reference() {
  if (process_) ask({{"forget", true}}, kReferenceLimit);
}

TrialResult TrialWorker::try_candidate(const Plan& candidate, int runs) {
  Json reply = process_ ? Json::object() : ask(*reference_, kReferenceLimit);
  if (!reply.contains("fault"))
    reply = ask({{"candidate", plan_to_json(candidate)}, {"runs", runs}}, candidate_limit_);
  return {reply.value("fault", ""), reply.value("time_us", 0.0)};
}

void serve_trials() {
  Channel channel{Descriptor(3)};
  TrialServer server;
  for (Json request; channel.receive(request) == Channel::Status::kReceived;) {
    try {
      if (const Json reply = server.answer(request); !reply.is_null()) channel.send(reply);
    } catch (const std::exception& error) {
      channel.send({{"fatal", error.what()}});
    }
  }
}

}  // namespace fusewright
