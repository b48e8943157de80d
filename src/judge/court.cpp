#include "judge/court.h"

#include <algorithm>

#include "base/error.h"

namespace fusewright {
namespace {

constexpr int kCandidatePeer = 4, kBaselinePeer = 5;

// For the reference, which also compiles and runs in float64.
double patience_seconds(const JudgingOptions& options) { return std::max(options.limits.seconds, 900.0); }

bool is_running_statistic(const std::string& name) {
  return name.ends_with("running_mean") || name.ends_with("running_var") ||
         name.ends_with("num_batches_tracked");
}

}  // namespace

Court::Court(const Evaluation& evaluation, const ProblemFiles& files) : evaluation_(evaluation) {
  auto [candidate_near, candidate_far] = socket_pair();
  auto [baseline_near, baseline_far] = socket_pair();
  // Threads that spin after the examiner's work would take cores from a call that is being timed.
  examiner_ = std::make_unique<PythonHost>(ProcessOptions{
      .environment = {{"OMP_WAIT_POLICY", "PASSIVE"}, {"TRITON_INTERPRET", options().device.gpu ? "0" : "1"}},
      .descriptors = {{kCandidatePeer, candidate_near.get()}, {kBaselinePeer, baseline_near.get()}}});

  SandboxNeeds needs{
      .readable = options().includes,
      .bubblewrap = options().bubblewrap,
  };
  if (options().device.gpu) needs.gpu = options().device.gpu->ordinal;
  const Json python = examiner_->call("machine.python", {});
  for (const Json& folder : python.at("folders")) needs.readable.emplace_back(folder.get<std::string>());
  needs.readable.push_back(find_python().parent_path());
  needs.readable.push_back(std::filesystem::canonical(evaluation.implementation).parent_path());
  for (const auto& [name, file] : files.modules) needs.readable.push_back(file.parent_path());
  const std::string python_name = python.at("executable");
  needs.cache_key = python_name + read_file(evaluation.implementation);
  candidate = {std::make_unique<Contender>(needs, options().limits, std::move(candidate_far)),
               kCandidatePeer};
  if (!evaluation.benchmark) return;

  needs.trusted = true;
  const Limits patient{.seconds = patience_seconds(options()), .memory_bytes = usable_memory_bytes()};
  baseline = {std::make_unique<Contender>(needs, patient, std::move(baseline_far)), kBaselinePeer};
}

Json Court::examiner(const std::string& function, const Json& arguments) {
  examiner_->send("judging.examiner." + function, arguments);
  return examiner_->receive(Seconds(patience_seconds(options())));
}

Json Court::ask(Side& side, const std::string& function, const Json& arguments) {
  try {
    return side.process->ask(function, arguments);
  } catch (const Failure& failure) {
    if (&side == &baseline) throw environment_error("the baseline failed: {}", failure.what());
    if (failure.verdict() != verdict::kOutOfMemory || !large) throw;
    throw Failure(verdict::kNotJudged,
                  fmt::format("memory ran out, and the judge holds much of it:\n{}", failure.what()));
  }
}

std::future<Json> Court::start(Side& side, const std::string& function, const Json& arguments) {
  return std::async(std::launch::async,
                    [=, this, &side] { return side.process ? ask(side, function, arguments) : Json(); });
}

void Court::send_weights(Side& side, const WeightPairs& names, bool from_the_start) {
  Json ours = Json::array(), theirs = Json::array();
  for (const auto& [our, their] : names) {
    ours.push_back(our);
    theirs.push_back(their);
  }
  const Json parcel = examiner("send_weights", {{"peer", side.peer}, {"names", ours}});
  ask(side, "take_weights", {{"parcel", parcel}, {"names", theirs}, {"from_the_start", from_the_start}});
}

Json Court::order_for(const Side& side, bool is_brief) {
  WeightPairs state = side.state_names;
  std::erase_if(state, [&](const auto& names) { return is_brief && is_running_statistic(names.first); });
  // This seed only feeds a kernel's own random draws. It says nothing about the inputs.
  return examiner("send_inputs",
                  {{"peer", side.peer}, {"state_names", state}, {"seed", 1000 + ++call_count_}});
}

Json Court::call(Side& side, const CallOptions& options) {
  const double gate_seconds = options.gated ? std::min(0.1, 0.005 + 3e-6 * side.fastest_host_us) : 0;
  Json reply = ask(side, "call",
                   {{"order", order_for(side, options.is_brief)},
                    {"form", options.form},
                    {"gate_seconds", gate_seconds},
                    {"poison_heap", options.poison_heap},
                    {"listing", !options.is_brief}});
  const double host_us = reply.at("timing").at("host_us");
  if (options.form == "plain" && (side.fastest_host_us == 0 || host_us < side.fastest_host_us)) {
    side.fastest_host_us = std::max(host_us, 1.0);
  }
  return reply;
}

void Court::release_if_large(Side& side) {
  if (large) ask(side, "release", {{"wanted_bytes", 2 * case_bytes}});
}

void Court::release_examiner_if_large() {
  if (large) examiner("release", {{"wanted_bytes", case_bytes}});
}

}  // namespace fusewright
