#include "pipeline/generate_report.h"

#include <algorithm>

#include "base/text.h"
#include "base/version.h"
#include "profile/timed_findings.h"
#include "support/table.h"

namespace fusewright {
namespace {

Json origins_to_json(const std::vector<Origin>& origins) {
  Json list = Json::array();
  for (const Origin& origin : origins)
    list.push_back({{"op", origin.op}, {"layer", origin.layer}, {"source", origin.place()}});
  return list;
}

// How tensor cores take the kernel's factors, or null if it has no use for them.
Json tensor_cores_of(const Group& group, const Candidate& winner) {
  for (const Program& program : winner.run) {
    if (const auto* own = std::get_if<TiledProgram>(&program)) {
      const bool has_tf32_halves = own->arithmetic == Arithmetic::kSplit && own->operand_type == DType::kF32;
      return has_tf32_halves ? "split TF32" : group.tiled->describe();
    }
    if (const auto* own = std::get_if<DotProgram>(&program); own != nullptr && own->form.arithmetic)
      return own->form.describe();
    if (const auto* own = std::get_if<AttentionProgram>(&program); own != nullptr && !own->is_plain())
      return own->attention.is_split() ? "split float16" : name_of(own->attention.values->stored);
  }
  return nullptr;
}

Json step_to_json(const Assembly::Part& part) {
  const Group* group = std::get_if<Group>(&part.region->work);
  if (part.loop) {
    return {{"kind", "kernel"},
            {"name", part.kernels[0]},
            {"launches", part.kernels},
            {"fuses", origins_to_json(std::get<Node>(part.region->work).origins)},
            {"not_fused_because", part.region->refusal},
            {"bytes", part.loop->bytes},
            {"flops", part.loop->operations},
            {"schedule", part.loop->schedule},
            {"tuning", "estimated"},
            {"candidates", Json::array()}};
  }
  if (group == nullptr) {
    const Node& node = std::get<Node>(part.region->work);
    return {{"kind", "pytorch_call"},
            {"name", node.call.target},
            {"fuses", origins_to_json(node.origins)},
            {"not_fused_because", part.region->refusal}};
  }
  const char* source = std::array{"measured", "reused", "estimated"}[static_cast<int>(part.tuned->source)];
  return {{"kind", "kernel"},
          {"name", part.kernels.back()},
          {"launches", part.kernels},
          {"fuses", origins_to_json(group->origins)},
          {"not_fused_because", part.region->refusal},
          {"bytes", group->bytes()},
          {"flops", group->operations()},
          {"schedule", part.tuned->winner.name},
          {"tensor_cores", tensor_cores_of(*group, part.tuned->winner)},
          {"tuning", source},
          {"candidates", part.tuned->trials}};
}

Json steps_to_json(const Assembly& assembly) {
  Json steps = Json::array();
  for (const Assembly::Part& part : assembly.parts) steps.push_back(step_to_json(part));
  return steps;
}

Json size_cases_of(const GenerateFindings& findings) {
  Json cases = Json::array();
  for (const CompiledCase& each : findings.cases) {
    Json sizes = Json::object();
    for (size_t symbol = 0; symbol < each.graph.symbols.size(); ++symbol)
      sizes[each.graph.symbols[symbol].name] = {{"up_to", each.sizes.limits[symbol]},
                                                {"tuned_at", each.sizes.tuned_at[symbol]}};
    if (!sizes.empty()) cases.push_back({{"sizes", sizes}, {"steps", steps_to_json(each.assembly)}});
  }
  return cases;
}

Json rewrites_of(const CompiledCase& compiled) {
  const Assembly& assembly = compiled.assembly;
  Json rewrites = Json::array();
  for (const AlgebraicRewrite& rewrite : compiled.rewrites) {
    const auto holder = std::ranges::find_if(assembly.parts, [&](const Assembly::Part& part) {
      const Group* group = std::get_if<Group>(&part.region->work);
      return group != nullptr && std::ranges::count(group->origins, rewrite.product) > 0;
    });
    rewrites.push_back({{"kernel", holder == assembly.parts.end() ? "" : holder->kernels.back()},
                        {"rewrite", rewrite.description},
                        {"source", rewrite.product.place()},
                        {"collapses", rewrite.collapses}});
  }
  for (const Assembly::Part& part : assembly.parts) {
    if (part.tuned == nullptr) continue;
    const Program& last = part.tuned->winner.run.back();
    const bool is_skinny = std::holds_alternative<SkinnyProgram>(last);
    const auto* dot = std::get_if<DotProgram>(&last);
    if (!is_skinny && (dot == nullptr || dot->schedule.pieces == 1)) continue;
    const Contraction& found = *std::get<Group>(part.region->work).contraction;
    const auto note = [&](const std::string& what) {
      rewrites.push_back({{"kernel", part.kernels.back()}, {"rewrite", what}, {"collapses", false}});
    };
    note(fmt::format("found {}, and repacks them once", found.describe()));
    if (is_skinny && (!found.scale.is_constant(1) || !found.offset.is_constant(0)))
      note("applies scales and zero points to partial sums, not to each weight");
    if (found.dropped_a_rounding && (is_skinny || !dot->form.arithmetic))
      note(fmt::format("does not round each weight to {}; --precision ieee would",
                       name_of(found.factor_type)));
  }
  return rewrites;
}

int64_t bytes_in_role(const GenerateFindings& findings, BufferRole role) {
  int64_t bytes = 0;
  for (const Buffer& buffer :
       (role == BufferRole::kPrepared ? findings.plan : findings.assembly().plan).buffers)
    bytes += buffer.role == role ? buffer.count(findings.sizes) * size_of(buffer.dtype) : 0;
  return bytes;
}

Json hardware_of(const GenerateFindings& findings) {
  const CpuFacts cpu = cpu_facts();
  if (!findings.gpu)
    return {{"device", "cpu"},
            {"name", cpu.name},
            {"architecture", cpu.architecture},
            {"vector_set", cpu.vector_set},
            {"cores", cpu.cores}};
  const GpuFacts& gpu = *findings.gpu;
  return {{"device", "cuda"},
          {"name", gpu.name},
          {"architecture", cuda_architecture(gpu.capability)},
          {"multiprocessors", gpu.multiprocessors},
          {"driver", fmt::format("{}.{}", gpu.driver_version / 1000, gpu.driver_version % 1000 / 10)}};
}

Json timing_of(const GenerateFindings& findings) {
  if (findings.race.is_null()) return nullptr;
  Json timing = {
      {"method", findings.gpu ? "device span of one call with cold L2" : "wall clock of back-to-back calls"},
      {"baseline", findings.is_foreign ? "exported program" : "model"}};
  double fastest_peer = INFINITY;
  for (const auto& [name, time] : findings.race["times"].items()) {
    timing[name] = {{"median_us", time["median_us"]},
                    {"spread_us", time["spread_us"]},
                    {"host_us", time["host_us"]},
                    {"runs", time["samples_us"].size()}};
    if (name != "module") fastest_peer = std::min(fastest_peer, time["median_us"].get<double>());
  }
  if (!timing.contains("torch_compile")) timing["torch_compile_failure"] = findings.race["compile_failure"];
  timing["speedup"] = fastest_peer / std::max(timing["module"]["median_us"].get<double>(), 1e-3);
  return timing;
}

std::vector<TimedKernel> timed_kernels_of(const GenerateFindings& findings) {
  if (!findings.gpu || findings.race.is_null()) return {};
  const Json& timing = findings.race["times"]["module"];
  const double share =
      findings.race["plain_read_us"].get<double>() / std::max(timing["median_us"].get<double>(), 1e-3);
  return analyse_timing(timing, *findings.gpu, share);
}

Json roofline_of(const GenerateFindings& findings) {
  Json roofline = {{"bytes", findings.least_bytes()}};
  if (findings.gpu)
    roofline["peak_bandwidth_us"] =
        1e6 * static_cast<double>(findings.least_bytes()) / findings.gpu->memory_bytes_per_second;
  if (findings.race.is_null()) return roofline;
  roofline["floor_us"] = findings.race["plain_read_us"];
  roofline["times_floor"] = findings.race["times"]["module"]["median_us"].get<double>() /
                            std::max(roofline["floor_us"].get<double>(), 1e-3);
  return roofline;
}

std::string text_at(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

double number_at(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_number() ? object[key].get<double>() : NAN;
}

std::string accuracy_table(const Json& checks) {
  Table table;
  table.add({"Inputs", "Error", "Eager's", ""});
  for (auto first = checks.begin(); first != checks.end();) {
    const auto end = std::find_if(first, checks.end(),
                                  [&](const Json& check) { return check["inputs"] != (*first)["inputs"]; });
    const Json& worst = *std::max_element(first, end, [](const Json& a, const Json& b) {
      return std::pair(a["passed"] == false, number_at(a, "error")) <
             std::pair(b["passed"] == false, number_at(b, "error"));
    });
    const std::string verdict = worst["passed"]
                                    ? (worst["against"] == "float64" ? "ok" : "ok, against eager alone")
                                    : "WRONG: " + text_at(worst, "fault");
    table.add({text_at(worst, "inputs"), fmt::format("{:.2e}", number_at(worst, "error")),
               fmt::format("{:.2e}", number_at(worst, "eager_error")), verdict});
    first = end;
  }
  return table.render();
}

std::string arithmetic_notes(const Json& report) {
  const auto count_with = [&](std::string_view prefix) {
    return std::ranges::count_if(report["steps"], [&](const Json& step) {
      return step.value("tensor_cores", Json()).is_string() &&
             text_at(step, "tensor_cores").starts_with(prefix);
    });
  };
  std::string text;
  const auto note = [&](int64_t count, std::string_view what) {
    if (count > 0)
      text += fmt::format("{} in {} kernel{}; --precision ieee forbids that.\n", what, count,
                          count == 1 ? "" : "s");
  };
  if (report.value("second_attempt", false))
    text += "Split products and algebra missed the bound on this model, so neither is used.\n";
  note(count_with("TF32"), "Float32 factors are rounded to TF32");
  note(count_with("split"), "Float32 products are split into narrower ones");
  if (std::ranges::any_of(report["accuracy"],
                          [](const Json& check) { return check.value("eager_in_tf32", false); }))
    text += "Eager's error is taken with TF32 factors, wherever its settings allow them.\n";
  return text;
}

std::string timing_table(const Json& report) {
  const Json& timing = report["timing"];
  const double own = number_at(timing["module"], "median_us");
  const std::string suffix = timing["baseline"] == "model" ? "" : " (exported program)";
  Table table;
  table.add({"", "Time", "Spread", "Over the module"});
  for (const auto& [key, label] : {std::pair{"module", std::string("Module")},
                                   {"eager", "Eager" + suffix},
                                   {"torch_compile", "torch.compile" + suffix}}) {
    if (!timing.contains(key)) continue;
    const double time = number_at(timing[key], "median_us");
    table.add({label, format_microseconds(time), format_microseconds(number_at(timing[key], "spread_us")),
               fmt::format("{:.2f}x", time / own)});
  }
  const double floor = number_at(report["roofline"], "floor_us");
  table.add({"Floor: reading " + format_bytes(number_at(report["roofline"], "bytes")),
             format_microseconds(floor), "", fmt::format("{:.2f}x", floor / own)});
  return table.render() + (timing.contains("torch_compile")
                               ? ""
                               : "torch.compile failed: " + text_at(timing, "torch_compile_failure") + "\n");
}

// The graph keeps every value that it ever had, so this is of the model as PyTorch runs it.
int64_t model_bytes(const GenerateFindings& findings) {
  const Graph& graph = findings.example_case().graph;
  int64_t largest = 0;
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (graph.values[value].kind != ValueKind::kWeight) largest = std::max(largest, graph.max_bytes(value));
  }
  return largest + bytes_in_role(findings, BufferRole::kWeight);
}

std::string steps_table(const Json& steps, bool explains) {
  constexpr size_t kMostShown = 12;
  Table table;
  for (size_t each = 0; each < (explains ? steps.size() : std::min(steps.size(), kMostShown)); ++each) {
    const Json& step = steps[each];
    const std::string tuning = step["kind"] != "kernel" ? ""
                               : step["tuning"] == "estimated"
                                   ? "not measured"
                                   : fmt::format("best of {}{}", step["candidates"].size(),
                                                 step["tuning"] == "reused" ? ", reused" : "");
    table.add({text_at(step, "name"), step.value("schedule", "PyTorch call"), tuning});
    if (!explains) continue;
    table.add({"", "fuses " + join(step["fuses"], ", ", [](const Json& origin) {
                                return text_at(origin, "op");
                              }).substr(0, 400)});
    if (!text_at(step, "not_fused_because").empty())
      table.add({"", "is apart from the kernel that feeds it: " + text_at(step, "not_fused_because")});
  }
  const bool is_cut = !explains && steps.size() > kMostShown;
  return table.render() +
         (is_cut ? fmt::format("and {} more; --explain shows them all\n", steps.size() - kMostShown) : "");
}

}  // namespace

const CompiledCase& GenerateFindings::example_case() const {
  const auto serves = [&](const CompiledCase& each) {
    return std::ranges::equal(sizes, each.sizes.limits, std::less_equal());
  };
  return *std::find_if(cases.begin(), cases.end() - 1, serves);
}

bool GenerateFindings::passed() const {
  return std::ranges::all_of(checks, [](const Json& check) { return check.at("passed") == true; });
}

int64_t GenerateFindings::least_bytes() const {
  return bytes_in_role(*this, BufferRole::kInput) + bytes_in_role(*this, BufferRole::kWeight) +
         bytes_in_role(*this, BufferRole::kOutput);
}

Json generate_report(const GenerateFindings& findings, double seconds) {
  const std::vector<TimedKernel> timed = timed_kernels_of(findings);
  return {{"schema_version", 1},
          {"passed", findings.passed()},
          {"model", findings.options.model},
          {"module", findings.passed() ? Json(findings.options.output) : Json()},
          {"precision", findings.options.precision},
          {"second_attempt", findings.options.is_second_attempt},
          {"backend", findings.plan.is_triton() ? "triton"
                      : findings.gpu            ? "cuda"
                                                : "cpu"},
          {"interpreted", findings.plan.is_triton() && !findings.gpu},
          {"hardware", hardware_of(findings)},
          {"versions",
           {{"fusewright", version()},
            {"torch", findings.torch["version"]},
            {"cuda", findings.torch["cuda"]},
            {"triton", findings.torch["triton"]}}},
          {"accuracy", findings.checks},
          {"timing", timing_of(findings)},
          {"roofline", roofline_of(findings)},
          {"memory",
           {{"model_bytes", model_bytes(findings)},
            {"prepared_bytes", bytes_in_role(findings, BufferRole::kPrepared)},
            {"temporary_bytes", bytes_in_role(findings, BufferRole::kTemporary)}}},
          {"rewrites", rewrites_of(findings.example_case())},
          {"steps", steps_to_json(findings.assembly())},
          {"size_cases", size_cases_of(findings)},
          {"kernels", timed_kernels_json(timed)},
          {"findings_text", timed_findings_text(timed)},
          {"seconds", seconds}};
}

std::string generate_summary(const Json& report, bool explains) {
  std::string text = fmt::format("{}, PyTorch {}\n\n", text_at(report["hardware"], "name"),
                                 text_at(report["versions"], "torch"));
  if (report["size_cases"].empty()) text += steps_table(report["steps"], explains);
  for (const Json& each : report["size_cases"]) {
    std::vector<std::string> sizes;
    for (const auto& [name, size] : each["sizes"].items())
      sizes.push_back(fmt::format("{} up to {} (tuned at {})", name, number_at(size, "up_to"),
                                  number_at(size, "tuned_at")));
    text += fmt::format("For {}:\n{}", join(sizes, ", "), indent(steps_table(each["steps"], explains), "  "));
  }
  for (size_t each = 0; each < report["rewrites"].size() && (explains || each < 3); ++each) {
    text += fmt::format("  {} {}\n", text_at(report["rewrites"][each], "kernel"),
                        text_at(report["rewrites"][each], "rewrite"));
  }
  text += "\n" + accuracy_table(report["accuracy"]) + arithmetic_notes(report) + "\n";
  if (report["passed"] == false)
    return text + "The module is wrong, so it was not written. Please report this.\n";
  if (report["interpreted"] == true)
    text +=
        "There is no NVIDIA GPU here, so the kernels were checked in Triton's interpreter and not tuned.\n";
  if (report["timing"].is_null())
    return text + fmt::format("Wrote {} in {:.0f} s, without timing it.\n", text_at(report, "module"),
                              number_at(report, "seconds"));
  return text + timing_table(report) + text_at(report, "findings_text") +
         fmt::format("\nWrote {} in {:.0f} s. It runs at {:.2f}x the speed of the faster baseline.\n",
                     text_at(report, "module"), number_at(report, "seconds"),
                     number_at(report["timing"], "speedup"));
}

}  // namespace fusewright
