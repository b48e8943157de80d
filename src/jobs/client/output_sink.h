#pragma once

#include <string_view>

namespace fusewright {

// A face's Progress may also be this, to take what a remote program prints as it prints it.
// Other faces get it as notes.
class OutputSink {
 public:
  virtual ~OutputSink() = default;
  virtual void output(bool is_error, std::string_view text) = 0;
};

}  // namespace fusewright
