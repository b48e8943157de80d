#include "pipeline/engine/calibration.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "passes/precision.h"
#include "passes/quantise.h"
#include "pipeline/engine/histogram.h"
#include "pipeline/engine/rounding_trials.h"

namespace fusewright {
namespace {

constexpr double kLeastInt8Cosine = 0.995;
// The engine rounds other numbers than its simulation did, and so has other luck.
constexpr double kShareOfAllowedLoss = 0.75;

using Int8Ranges = std::vector<std::optional<Int8Range>>;

std::string activation_output(const Int8Layer& layer) {
  return fmt::format("int8:{}", layer.activation->payload);
}

// The float model, with each layer's activation as an output and its rounding as an input.
onnx::ImportedModel simulating_int8(onnx::ImportedModel model, std::span<const Int8Layer> layers) {
  Graph& graph = model.graph;
  for (const Int8Layer& layer : layers) {
    if (std::ranges::count(model.outputs, activation_output(layer), &std::pair<std::string, int>::first) > 0)
      continue;
    const auto value = static_cast<ValueId>(layer.activation->payload);
    model.outputs.emplace_back(activation_output(layer), graph.outputs.size());
    graph.outputs.push_back({value, graph.values[value].shape});
  }
  simulate_int8_layers(graph, layers, kChoicesInput);
  return model;
}

Array int8_choices(const Int8Ranges& ranges) {
  std::vector<float> choices;
  for (const std::optional<Int8Range>& range : ranges)
    choices.insert(choices.end(), {range ? range->scale() : 0, range && range->is_signed ? 1.0F : 0.0F});
  return float_array(choices, {std::ssize(ranges), 2});
}

Int8Ranges only(Int8Ranges ranges, const std::vector<bool>& kept) {
  for (size_t each = 0; each < ranges.size(); ++each) {
    if (!kept[each]) ranges[each].reset();
  }
  return ranges;
}

// Gives no range for an activation that was always zero, or was not finite.
Int8Ranges observe(RoundingTrials& trials, std::span<const Int8Layer> layers, int64_t frames,
                   const CalibrationOptions& options, Progress& progress) {
  progress.stage(fmt::format("Calibrating on {} frames", frames));
  std::map<std::string, MagnitudeHistogram> histograms;
  for (const Int8Layer& layer : layers) histograms[activation_output(layer)];
  for (int64_t frame = 0; frame < frames; ++frame) {
    progress.advance(frame, frames);
    Arrays outputs = trials.run(frame, int8_choices(Int8Ranges(layers.size())));
    for (auto& [name, histogram] : histograms) histogram.add(outputs.extract(name).mapped());
    trials.keep_exact(std::move(outputs));
  }
  Int8Ranges ranges;
  for (const Int8Layer& layer : layers) {
    const MagnitudeHistogram& seen = histograms[activation_output(layer)];
    const float largest = options.method == "minmax" ? seen.largest()
                          : options.method == "percentile"
                              ? seen.percentile(options.percentile)
                              : seen.least_divergent(seen.has_negatives() ? 128 : 256);
    ranges.push_back(largest > 1e-30F && seen.is_finite()
                         ? std::optional(Int8Range{largest, seen.has_negatives()})
                         : std::nullopt);
  }
  return ranges;
}

}  // namespace

Json calibrate_to_int8(onnx::ImportedModel& model, std::span<const Arrays> frames,
                       const CalibrationOptions& options, const EngineTarget& target, TuningRecords& records,
                       Progress& progress) {
  const std::vector<Int8Layer> layers = find_int8_layers(model.graph);
  Json report = {{"method", options.method},
                 {"frames", frames.size()},
                 {"int8_layers", Json::array()},
                 {"fp16_layers", Json::array()}};
  if (layers.empty()) return report;
  RoundingTrials trials(simulating_int8(model, layers), frames, target, records, progress);
  Int8Ranges ranges = observe(trials, layers, std::ssize(frames), options, progress);
  std::vector<bool> have_ranges;
  for (const std::optional<Int8Range>& range : ranges) have_ranges.push_back(range.has_value());
  ranges = only(ranges, trials.bearable(have_ranges, options.min_cosine.value_or(kLeastInt8Cosine),
                                        [&](const auto& kept) { return int8_choices(only(ranges, kept)); }));
  report["cosine"] = trials.cosine(int8_choices(ranges));
  for (size_t each = 0; each < layers.size(); ++each)
    report[ranges[each] ? "int8_layers" : "fp16_layers"].push_back(layers[each].name);
  quantise_layers(model.graph, layers, ranges);
  return report;
}

Json narrow_what_is_bearable(onnx::ImportedModel& model, DType dtype, std::span<const Arrays> frames,
                             double min_cosine, const EngineTarget& target, TuningRecords& records,
                             Progress& progress) {
  const std::vector<NarrowingUnit> units = find_narrowing_units(model.graph);
  Json report = {{"fp32_layers", Json::array()}};
  if (units.empty()) return report;
  onnx::ImportedModel simulating = model;
  simulate_narrowing(simulating.graph, units, dtype, kChoicesInput);
  RoundingTrials trials(std::move(simulating), frames, target, records, progress);
  const auto choices_for = [](const std::vector<bool>& rounded) {
    return float_array(std::vector<float>(rounded.begin(), rounded.end()), {std::ssize(rounded)});
  };
  for (size_t frame = 0; frame < std::min(frames.size(), RoundingTrials::kFramesCompared); ++frame)
    trials.keep_exact(trials.run(frame, choices_for(std::vector(units.size(), false))));
  const std::vector<bool> kept = trials.bearable(std::vector(units.size(), true),
                                                 1 - kShareOfAllowedLoss * (1 - min_cosine), choices_for);
  report["cosine"] = trials.cosine(choices_for(kept));
  std::vector<NarrowingUnit> narrowed;
  for (size_t each = 0; each < units.size(); ++each) {
    if (kept[each]) {
      narrowed.push_back(units[each]);
    } else {
      for (const std::string& layer : units[each].layers) report["fp32_layers"].push_back(layer);
    }
  }
  narrow(model.graph, narrowed, dtype);
  return report;
}

}  // namespace fusewright
