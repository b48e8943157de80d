#include "base/error.h"
#include "base/json.h"
#include "plan/engine_program.h"

// The library's own macro knows only its unordered object type.
#define FUSEWRIGHT_JSON_FIELDS(Type, ...)                                           \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {                \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))        \
  }                                                                                 \
  void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) { /* NOLINT */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))      \
  }

namespace fusewright {

// Engines store plans, so these are written by name and their numbers may change.
void to_json(Json& json, DType dtype) { json = name_of(dtype); }
void from_json(const Json& json, DType& dtype) { dtype = dtype_named(json.get<std::string>()).value(); }

// NOLINTBEGIN
NLOHMANN_JSON_SERIALIZE_ENUM(Size::Kind, {{Size::Kind::kConstant, "constant"},
                                          {Size::Kind::kSymbol, "symbol"},
                                          {Size::Kind::kAdd, "add"},
                                          {Size::Kind::kMultiply, "multiply"},
                                          {Size::Kind::kFloorDivide, "divide"},
                                          {Size::Kind::kModulo, "modulo"},
                                          {Size::Kind::kMin, "min"},
                                          {Size::Kind::kMax, "max"}})
NLOHMANN_JSON_SERIALIZE_ENUM(BufferRole, {{BufferRole::kInput, "input"},
                                          {BufferRole::kWeight, "weight"},
                                          {BufferRole::kConstant, "constant"},
                                          {BufferRole::kPrepared, "prepared"},
                                          {BufferRole::kTemporary, "temporary"},
                                          {BufferRole::kOutput, "output"}})
// NOLINTEND

FUSEWRIGHT_JSON_FIELDS(Size, kind, value, operands)
FUSEWRIGHT_JSON_FIELDS(PlanSymbol, name, low, high)
FUSEWRIGHT_JSON_FIELDS(Buffer, name, role, dtype, shape)
FUSEWRIGHT_JSON_FIELDS(Kernel, name, headers, source)
FUSEWRIGHT_JSON_FIELDS(CallOperand, shape, strides, offset)
FUSEWRIGHT_JSON_FIELDS(PlanCall, target, arguments, operands, sizes, result_positions)
FUSEWRIGHT_JSON_FIELDS(Step, kernel, buffers, blocks, threads, shared_bytes, call)
FUSEWRIGHT_JSON_FIELDS(PlanOutput, buffer, shape, updates)
FUSEWRIGHT_JSON_FIELDS(Plan, architecture, symbols, buffers, headers, kernels, prepare, run, outputs)
FUSEWRIGHT_JSON_FIELDS(EngineOutput, name, output, is_tap)
FUSEWRIGHT_JSON_FIELDS(EngineCount, symbol, buffer, overflow)
FUSEWRIGHT_JSON_FIELDS(EngineProgram, plan, inputs, outputs, counts, checks_buffer, checks, layers,
                       kernel_files, weight_offsets)

Json engine_program_to_json(const EngineProgram& program) { return program; }

EngineProgram engine_program_from_json(const Json& json) { return json.get<EngineProgram>(); }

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
