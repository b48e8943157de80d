#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace fusewright {

// What a report may say of a case or of a whole kernel.
namespace verdict {
inline constexpr std::string_view kPassed = "passed", kWrong = "wrong", kRejected = "rejected",
                                  kRaised = "raised", kCompileError = "compile_error", kCrashed = "crashed",
                                  kTimedOut = "timed_out", kFlooded = "flooded",
                                  kOutOfMemory = "out_of_memory", kGpuFault = "gpu_fault",
                                  kNotJudged = "not_judged";
}  // namespace verdict

// Ends a case with a verdict other than "passed". An Error, by contrast, is never the kernel's fault.
class Failure : public std::runtime_error {
 public:
  Failure(std::string_view verdict, const std::string& message, std::string_view defense = "")
      : std::runtime_error(message), verdict_(verdict), defense_(defense) {}

  std::string_view verdict() const { return verdict_; }
  std::string_view defense() const { return defense_; }  // The one that caught it, if any.

 private:
  // Both view constants.
  std::string_view verdict_;
  std::string_view defense_;
};

}  // namespace fusewright
