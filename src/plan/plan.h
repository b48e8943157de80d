#pragma once

// A compiled model as data: its buffers, its kernels' sources, and the steps that run them. runtime/ executes
// a plan, and package/ prints one as Python.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/json_fwd.h"

namespace fusewright {

inline constexpr int kPlanVersion = 1;

// An integer that may depend on the plan's symbols.
struct Size {
  enum class Kind { kConstant, kSymbol, kAdd, kMultiply, kFloorDivide, kModulo, kMin, kMax };

  Kind kind = Kind::kConstant;
  int64_t value = 0;  // The constant, or the symbol's number.
  std::vector<Size> operands;

  int64_t evaluate(std::span<const int64_t> symbols) const;
};

struct PlanSymbol {
  std::string name;
  int64_t low = 0;
  int64_t high = 0;
};

enum class BufferRole {
  kInput,
  kWeight,
  kConstant,
  kPrepared,  // Written when the weights change, and kept.
  kTemporary,
  kOutput,
};

struct Buffer {
  std::string name;
  BufferRole role = BufferRole::kTemporary;
  DType dtype = DType::kF32;
  std::vector<Size> shape;
  std::string data;  // Of a constant. It is not part of the JSON form.

  int64_t count(std::span<const int64_t> symbols) const;
};

// A CUDA kernel takes a pointer per buffer and then each symbol as a 64-bit integer. A CPU kernel is
// `void name(void* const* arguments, int64_t begin, int64_t end)` and does those of its blocks.
struct Kernel {
  std::string name;
  std::vector<std::string> headers;  // Keys of Plan::headers, in the order they must come.
  std::string source;
};

// A kernel that needs this header runs in clusters of blocks, which came with sm_90.
inline constexpr const char* kClusterHeader = "cuda/device/cluster.cuh";
// One that needs this header runs on sm_90 alone.
inline constexpr const char* kHopperHeader = "cuda/device/hopper.cuh";

struct CallOperand {
  std::vector<Size> shape;
  std::vector<Size> strides;  // Empty for the buffer as it is.
  Size offset;
};

// A PyTorch operator. Its step's buffers are its operands and then its results. See Call in ir/graph.h.
struct PlanCall {
  std::string target;
  std::string arguments;
  std::vector<CallOperand> operands;
  std::vector<Size> sizes;
  std::vector<int> result_positions;
};

struct Step {
  int kernel = -1;  // Negative for a call.
  std::vector<int> buffers;
  Size blocks;
  int threads = 1;  // Per CUDA block. On a CPU, 1 for the caller alone or 0 for every core.
  int shared_bytes = 0;
  PlanCall call;
};

struct PlanOutput {
  int buffer = 0;
  std::vector<Size> shape;
  int updates = -1;  // The input or weight that it is copied back to, if it is not returned.
};

struct Plan {
  std::string architecture;  // "cpu", "triton", or a CUDA one such as "sm_90a".
  std::vector<PlanSymbol> symbols;
  std::vector<Buffer> buffers;
  std::map<std::string, std::string> headers;
  std::vector<Kernel> kernels;
  std::vector<Step> prepare;
  std::vector<Step> run;
  std::vector<PlanOutput> outputs;

  bool is_for_gpu() const { return architecture != "cpu"; }
  bool is_triton() const { return architecture == "triton"; }
  // One source file with these kernels and the headers that they need.
  std::string translation_unit(std::span<const Kernel> chosen) const;
};

Json plan_to_json(const Plan& plan);
Plan plan_from_json(const Json& json);

}  // namespace fusewright
