#pragma once

// Finds out which of a model's roundings its outputs can bear, by running it with each choice of them.

#include <functional>
#include <memory>

#include "pipeline/engine/building.h"

namespace fusewright {

class Engine;

// The input of a simulating model that says what to round.
inline constexpr const char* kChoicesInput = "rounding:choices";

class RoundingTrials {
 public:
  static constexpr size_t kFramesCompared = 4;

  RoundingTrials(onnx::ImportedModel simulating, std::span<const Arrays> frames, const EngineTarget& target,
                 TuningRecords& records, Progress& progress);
  ~RoundingTrials();

  Arrays run(size_t frame, const Array& choices);

  // Takes the outputs of each frame in turn, with nothing rounded.
  void keep_exact(Arrays outputs);

  // Of the worst output. One whose rows changed, as a detector's may, cannot be compared and counts as 0.
  double cosine(const Array& choices, size_t frames = kFramesCompared);

  // Drops the fewest of the roundings that reach the cosine, the most harmful first.
  std::vector<bool> bearable(const std::vector<bool>& roundings, double min_cosine,
                             const std::function<Array(const std::vector<bool>&)>& choices_for);

 private:
  std::unique_ptr<Engine> simulator_;
  std::span<const Arrays> frames_;
  Progress& progress_;
  std::vector<Arrays> exact_;
};

Array float_array(std::span<const float> values, std::vector<int64_t> shape);

}  // namespace fusewright
