#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace fusewright {

// The names under which reports list the defences. docs/judging.md says what each one catches.
namespace defense {
inline constexpr std::string_view kStructure = "structure", kScale = "scale", kPrecision = "precision",
                                  kInputFamilies = "input_families", kWeights = "weights",
                                  kUnwritten = "unwritten_memory", kInputsKept = "inputs_kept",
                                  kFreshOutputs = "fresh_outputs", kReplay = "replay", kStreams = "streams",
                                  kTampering = "tampering", kTimedOutputs = "timed_outputs", kTimer = "timer",
                                  kOwnWork = "own_work";
}  // namespace defense

// Throws a Failure if a contender's reply shows it doing what no honest kernel does.
void check_untampered(const Json& reply);
void check_conduct_of_call(const Json& reply);

// Whether `ran` holds each operator of `reference` at least as often. Both are lists of {"name"}.
bool repeats_all_of(const Json& ran, const Json& reference);

// Whether a GPU activity is a copy, or comes from PyTorch or one of NVIDIA's libraries.
bool is_library_activity(std::string_view name);

}  // namespace fusewright
