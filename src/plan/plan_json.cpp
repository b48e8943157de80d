#include "base/error.h"
#include "base/json.h"
#include "plan/plan.h"

// The library's own macro knows only its unordered object type.
#define FUSEWRIGHT_JSON_FIELDS(Type, ...)                                           \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {                \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))        \
  }                                                                                 \
  void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) { /* NOLINT */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))      \
  }

namespace fusewright {

FUSEWRIGHT_JSON_FIELDS(Size, kind, value, operands)
FUSEWRIGHT_JSON_FIELDS(PlanSymbol, name, low, high)
FUSEWRIGHT_JSON_FIELDS(Buffer, name, role, dtype, shape)
FUSEWRIGHT_JSON_FIELDS(Kernel, name, headers, source)
FUSEWRIGHT_JSON_FIELDS(CallOperand, shape, strides, offset)
FUSEWRIGHT_JSON_FIELDS(PlanCall, target, arguments, operands, sizes, result_positions)
FUSEWRIGHT_JSON_FIELDS(Step, kernel, buffers, blocks, threads, shared_bytes, call)
FUSEWRIGHT_JSON_FIELDS(PlanOutput, buffer, shape, updates)
FUSEWRIGHT_JSON_FIELDS(Plan, architecture, symbols, buffers, headers, kernels, prepare, run, outputs)

Json plan_to_json(const Plan& plan) {
  Json json = plan;
  json["version"] = kPlanVersion;
  return json;
}

Plan plan_from_json(const Json& json) {
  if (json.at("version") != kPlanVersion)
    throw input_error("a plan has version {}, not {}", dump_json(json["version"]), kPlanVersion);
  return json.get<Plan>();
}

}  // namespace fusewright
