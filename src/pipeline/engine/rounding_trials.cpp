#include "pipeline/engine/rounding_trials.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "pipeline/engine/accuracy.h"
#include "runtime/engine.h"

namespace fusewright {

RoundingTrials::RoundingTrials(onnx::ImportedModel simulating, std::span<const Arrays> frames,
                               const EngineTarget& target, TuningRecords& records, Progress& progress)
    : frames_(frames), progress_(progress) {
  BuiltEngine built = build_engine(std::move(simulating), target, 0, records, progress);
  simulator_ = std::make_unique<Engine>(std::move(built.program), built.binaries, built.weights,
                                        target.device.gpu.value_or(0));
}

RoundingTrials::~RoundingTrials() = default;

Arrays RoundingTrials::run(size_t frame, const Array& choices) {
  Arrays inputs = frames_[frame];
  inputs[kChoicesInput] = choices;
  try {
    return simulator_->run(inputs);
  } catch (const Error& error) {
    throw Error(error.fault(), fmt::format("in calibration frame {}, {}", frame, error.what()));
  }
}

void RoundingTrials::keep_exact(Arrays outputs) {
  std::erase_if(outputs, [](const auto& output) {
    return !is_float(output.second.dtype) || output.first.starts_with(onnx::kTapPrefix);
  });
  if (exact_.size() < kFramesCompared) exact_.push_back(std::move(outputs));
}

double RoundingTrials::cosine(const Array& choices, size_t frames) {
  std::map<std::string, Accuracy> accuracies;
  for (size_t frame = 0; frame < std::min(frames, exact_.size()); ++frame) {
    const Arrays outputs = run(frame, choices);
    for (const auto& [name, exact] : exact_[frame]) {
      if (outputs.at(name).shape != exact.shape) return 0;
      accuracies[name].add(outputs.at(name), exact);
    }
  }
  double worst = 1;
  for (const auto& [name, accuracy] : accuracies) worst = std::min(worst, accuracy.cosine());
  return worst;
}

std::vector<bool> RoundingTrials::bearable(
    const std::vector<bool>& roundings, double min_cosine,
    const std::function<Array(const std::vector<bool>&)>& choices_for) {
  if (cosine(choices_for(roundings)) >= min_cosine) return roundings;
  progress_.stage("Finding the layers that lose too much");
  std::vector<std::pair<double, size_t>> by_harm;
  for (size_t each = 0; each < roundings.size(); ++each) {
    progress_.advance(static_cast<int64_t>(each), std::ssize(roundings));
    std::vector<bool> alone(roundings.size());
    alone[each] = true;
    if (roundings[each]) by_harm.emplace_back(cosine(choices_for(alone), 1), each);
  }
  std::ranges::sort(by_harm);
  const auto without_worst = [&](size_t count) {
    std::vector<bool> kept = roundings;
    for (size_t each = 0; each < count; ++each) kept[by_harm[each].second] = false;
    return kept;
  };
  size_t enough = by_harm.size();
  for (size_t too_few = 0; too_few + 1 < enough;) {
    const size_t middle = std::midpoint(too_few, enough);
    (cosine(choices_for(without_worst(middle))) >= min_cosine ? enough : too_few) = middle;
  }
  return without_worst(enough);
}

Array float_array(std::span<const float> values, std::vector<int64_t> shape) {
  return {DType::kF32, std::move(shape),
          std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes())};
}

}  // namespace fusewright
