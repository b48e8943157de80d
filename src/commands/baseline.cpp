#include "commands/baseline.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "commands/common_options.h"
#include "profile/baseline.h"

namespace fusewright {
namespace {

// PyTorch's name for "bf16", "half" or "torch.int64".
std::string torch_dtype_name(std::string_view given) {
  static const std::map<std::string, DType> kShortNames{
      {"fp64", DType::kF64}, {"double", DType::kF64}, {"fp32", DType::kF32},  {"float", DType::kF32},
      {"fp16", DType::kF16}, {"half", DType::kF16},   {"bf16", DType::kBF16}, {"fp8", DType::kF8E4M3},
      {"long", DType::kI64}, {"int", DType::kI32}};
  const std::string name = replace_all(to_lower(trim(given)), "torch.", "");
  const std::optional<DType> dtype = kShortNames.contains(name) ? kShortNames.at(name) : dtype_named(name);
  if (!dtype || *dtype == DType::kIndex) {
    throw input_error("there is no dtype '{}'; use one such as float32, float16, bfloat16 or int64", given);
  }
  return std::string(name_of(*dtype));
}

// "A=1024,1024", "A=(8x16)" or "index=64:int64".
Json tensor_of_shape(const std::string& given, const std::string& default_dtype) {
  const auto malformed = [&] {
    return input_error("--shape takes NAME=SIZE,SIZE,... and then perhaps :DTYPE, not '{}'", given);
  };
  const std::vector<std::string> sides = split(given, '=');
  const std::string name(trim(sides[0]));
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (sides.size() != 2 || name.empty() || !std::ranges::all_of(name, in_name)) throw malformed();
  std::vector<std::string> parts = split(sides[1], ':');
  if (parts.size() > 2) throw malformed();
  std::erase_if(parts[0], [](char c) { return std::string_view("()[]").find(c) != std::string_view::npos; });
  std::vector<int64_t> extents;
  std::vector<std::string> sizes = split(replace_all(parts[0], "x", ","), ',');
  if (trim(sizes.back()).empty()) sizes.pop_back();
  for (const std::string& size : sizes) {
    const std::string_view digits = trim(size);
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), extents.emplace_back());
    if (error != std::errc() || end != digits.data() + digits.size() || extents.back() < 0) throw malformed();
  }
  return {{"name", name},
          {"shape", extents},
          {"dtype", parts.size() == 2 ? torch_dtype_name(parts[1]) : default_dtype}};
}

Report run_baseline(const Arguments& arguments, Progress& progress) {
  const std::optional<Peaks> hardware =
      arguments.has("hardware") ? std::optional(gpu_named(arguments.text("hardware"))) : std::nullopt;
  const LocalDevice device =
      local_device(arguments.has("gpu-id") ? std::optional(arguments.integer("gpu-id")) : std::nullopt);
  const std::string subject = arguments.text("subject");
  const Json dtype = arguments.has("dtype") ? Json(torch_dtype_name(arguments.text("dtype"))) : Json();
  const bool is_model = subject.ends_with(".py");
  Json request{{"gpu", device.ordinal()}, {"seed", arguments.integer("seed")}};
  if (subject.ends_with(".pt2"))
    throw input_error("{}: a baseline is of the model itself, so give its .py file", subject);
  if (is_model) {
    if (arguments.has("shape"))
      throw input_error("--shape is for an expression; {} makes its own inputs", subject);
    request.update({{"path", subject}, {"mode", arguments.text("mode")}, {"dtype", dtype}});
  } else {
    request.update({{"text", subject}, {"tensors", Json::array()}});
    for (const std::string& shape : arguments.texts("shape")) {
      request["tensors"].push_back(
          tensor_of_shape(shape, dtype.is_null() ? "float32" : dtype.get<std::string>()));
    }
  }
  progress.stage("Timing PyTorch on " + device.name);
  const Baseline baseline = make_baseline(
      PythonHost().call(is_model ? "baseline.model" : "baseline.expression", request), device, hardware);
  return {baseline_json(baseline), baseline_text(baseline, arguments.integer("top"))};
}

}  // namespace

Command baseline_run_command() {
  return {.name = "baseline run",
          .summary =
              "Show the kernels that PyTorch runs for an expression or a model, and how near they are to the "
              "roofline",
          .example = "fusewright baseline run \"torch.matmul(A, B)\" --shape A=1024,1024 --shape B=1024,1024",
          .options = {{.name = "subject",
                       .help = "A Python expression, which may use torch and F; or a model file",
                       .value_name = "EXPR|MODEL.py",
                       .positional = true,
                       .required = true},
                      {.name = "shape",
                       .help = "A tensor of the expression; :DTYPE may follow",
                       .value_name = "NAME=SIZE,...",
                       .repeated = true},
                      {.name = "dtype",
                       .help = "Of the tensors (float32 unless given), or to convert a model to",
                       .value_name = "T"},
                      {.name = "hardware",
                       .help = "The card whose floors to give, if not this machine's",
                       .value_name = "NAME"},
                      {.name = "top",
                       .kind = OptionKind::kInteger,
                       .help = "How many operators to print",
                       .default_value = "25",
                       .minimum = 1},
                      mode_option("eval"),
                      seed_option(),
                      gpu_id_option()},
          .needs_hardware = true,
          .run = run_baseline};
}

}  // namespace fusewright
