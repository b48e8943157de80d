#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json.h"

namespace fusewright {

inline constexpr size_t kMaxTestCases = 1000;
inline constexpr size_t kMaxCaseFileBytes = size_t{4} << 20;

// |value - expected| <= atol + rtol * |expected|, at every element.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

struct TestCase {
  std::string name;
  std::string place;  // "cases.json: test_cases[2]", for messages.
  // An array of {"shape", "dtype"[, "low", "high"]} and {"value"}, or null if the reference makes the inputs.
  Json inputs;
  Json arguments;    // For generate_input, or null.
  Json init_inputs;  // For Model's constructor, or null.
  std::optional<Tolerance> tolerance;
  bool timed = true;
};

void to_json(Json& json, const TestCase& test_case);

// A list of cases, alone or under "test_cases". Throws an input error that names the place of any fault.
std::vector<TestCase> test_cases_from(const Json& document, const std::string& origin);
std::vector<TestCase> read_test_cases(const Path& path);

// A file of at most kMaxCaseFileBytes as UTF-8, whether it was saved so or as UTF-16, without its mark.
std::string read_small_text(const Path& path);

// Such a file as JSON. It may have comments, but no object may repeat a key.
Json read_handwritten_json(const Path& path);

}  // namespace fusewright
