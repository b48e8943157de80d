#include "commands/roofline.h"

#include "base/error.h"
#include "base/text.h"
#include "commands/common_options.h"
#include "pipeline/tracing.h"
#include "profile/model_work.h"
#include "profile/roofline_plot.h"
#include "profile/this_machine.h"
#include "support/table.h"

namespace fusewright {
namespace {

std::string peaks_table(const std::vector<Peaks>& devices) {
  Table table;
  std::vector<std::string> heading{"device", "GB/s"};
  for (const Math math : kAllMath) heading.emplace_back(name_of(math));
  table.add(heading);
  for (const Peaks& peaks : devices) {
    std::vector<std::string> row{peaks.name, fmt::format("{:.4g}", peaks.bytes_per_second / 1e9)};
    for (const Math math : kAllMath) {
      const auto rate = peaks.flops_per_second.find(math);
      row.push_back(rate == peaks.flops_per_second.end() ? "-" : fmt::format("{:.4g}", rate->second / 1e12));
    }
    table.add(row);
  }
  return table.render() + "Rates are dense TFLOP/s.\n";
}

Report list_gpus() {
  Json gpus = Json::array();
  for (const Peaks& peaks : known_gpus()) gpus.push_back(peaks_json(peaks));
  return {.data = {{"schema_version", 1}, {"gpus", gpus}},
          .text = peaks_table(known_gpus()) + "--json gives the source of each row.\n"};
}

std::string describe_roofline(const Roofline& roofline, const Peaks& peaks) {
  const Work& work = roofline.work;
  Table table;
  table.add({"device", fmt::format("{}, {}", peaks.name, name_of(work.math))});
  table.add({"work", format_bytes(work.bytes) + ", " + format_flops(work.flops)});
  if (const auto intensity = roofline.intensity()) {
    table.add({"intensity",
               fmt::format("{:.4g} FLOP/byte (the roofs meet at {:.4g})", *intensity, roofline.ridge)});
  }
  table.add({"bound",
             fmt::format("{} (memory needs {}, arithmetic {})", roofline.bound(),
                         format_microseconds(roofline.memory_us), format_microseconds(roofline.compute_us))});
  table.add({"floor", format_microseconds(roofline.floor_us())});
  if (const auto share = roofline.share()) {
    const double seconds = *roofline.time_us * 1e-6;
    table.add(
        {"time", fmt::format("{} ({}, {}/s)", format_microseconds(*roofline.time_us),
                             format_bandwidth(work.bytes / seconds), format_flops(work.flops / seconds))});
    table.add({"share", format_share(*share) + " of the roofline"});
  }
  return table.render();
}

Report roofline_of_figures(const Arguments& arguments, const Peaks& peaks, std::optional<double> time_us) {
  const auto figure = [&](const std::string& name) {
    return arguments.has(name) ? arguments.number(name) : 0;
  };
  const Work work{.bytes = figure("bytes"),
                  .flops = figure("flops"),
                  .math = arguments.has("dtype") ? math_named(arguments.text("dtype")) : Math::kF16};
  if (work.bytes == 0 && work.flops == 0) throw input_error("--bytes or --flops must be more than 0");
  const Roofline roofline = place_on_roofline(work, peaks, time_us);
  if (const auto plot = arguments.optional_path("plot"))
    write_file(*plot, roofline_svg(peaks, {{"kernel", roofline}}));

  Report report{.data = {{"schema_version", 1}, {"device", peaks_json(peaks)}},
                .text = describe_roofline(roofline, peaks)};
  report.data.update(roofline_json(roofline));
  report.data["advice"] = roofline_advice(roofline);
  report.data["warnings"] = Json::array();
  if (const auto warning = above_peak_warning(roofline, peaks)) {
    report.data["warnings"].push_back(*warning);
    report.text += "\nWarning: " + *warning;
  }
  report.text += "\n" + roofline_advice(roofline) + "\n";
  return report;
}

Report report_measured(const Peaks& measured, const LocalDevice& device) {
  const std::optional<Peaks> published =
      device.gpu ? find_gpu(device.name, device.gpu->multiprocessors) : std::nullopt;
  std::vector<Peaks> rows{measured};
  rows[0].name += ", measured";
  if (published) rows.emplace_back(*published).name += ", published";
  return {.data = {{"schema_version", 1},
                   {"device", peaks_json(measured)},
                   {"published", published ? peaks_json(*published) : Json()}},
          .text = peaks_table(rows)};
}

void check_roofline_arguments(const Arguments& arguments) {
  const bool has_figures = arguments.has("bytes") || arguments.has("flops");
  if (arguments.flag("measure") && arguments.has("gpu"))
    throw input_error("--measure finds this machine's own peaks, so leave out --gpu");
  if (arguments.has("model") && (has_figures || arguments.has("dtype"))) {
    throw input_error(
        "a model's bytes, FLOPs and dtypes are counted from it, so leave out --bytes, --flops and --dtype");
  }
  if (!has_figures && !arguments.has("model") && !arguments.flag("measure")) {
    throw input_error(
        "roofline needs --bytes and --flops, a model file, --measure or --list-gpus. For example:\n  {}",
        roofline_command().example);
  }
  if (arguments.has("time-ms") && arguments.number("time-ms") == 0)
    throw input_error("--time-ms must be more than 0");
  if (const auto plot = arguments.optional_path("plot")) check_writable(*plot);
}

Peaks own_peaks(const LocalDevice& device, bool measure, Progress& progress) {
  if (const std::optional<Peaks> known = measure ? std::nullopt : known_peaks(device)) return *known;
  PythonHost host;
  return measure_peaks(device, host, progress);
}

Report run_roofline(const Arguments& arguments, Progress& progress) {
  if (arguments.flag("list-gpus")) return list_gpus();
  const std::optional<Peaks> named =
      arguments.has("gpu") ? std::optional(gpu_named(arguments.text("gpu"))) : std::nullopt;
  check_roofline_arguments(arguments);
  const LocalDevice device =
      named
          ? LocalDevice()
          : local_device(arguments.has("gpu-id") ? std::optional(arguments.integer("gpu-id")) : std::nullopt);
  const Peaks peaks = named ? *named : own_peaks(device, arguments.flag("measure"), progress);
  const std::optional<double> time_us =
      arguments.has("time-ms") ? std::optional(arguments.number("time-ms") * 1e3) : std::nullopt;
  const std::optional<Path> plot = arguments.optional_path("plot");
  if (arguments.has("model")) {
    const Target target = named        ? target_with_peaks(peaks)
                          : device.gpu ? Target::of(*device.gpu)
                                       : Target::of(cpu_facts());
    const auto mode = arguments.has("mode") ? std::optional(arguments.text("mode")) : std::nullopt;
    ModelSource source(arguments.path("model"), {.mode = mode, .seed = arguments.integer("seed")});
    progress.stage("Tracing " + arguments.text("model"));
    PythonHost host;
    return roofline_of_program(source.trace(host), target, peaks, time_us, plot);
  }
  if (arguments.has("bytes") || arguments.has("flops")) return roofline_of_figures(arguments, peaks, time_us);
  if (plot) write_file(*plot, roofline_svg(peaks, {}));
  return report_measured(peaks, device);
}

}  // namespace

Command roofline_command() {
  return {
      .name = "roofline",
      .summary = "Find the least time that some work can take, and how near a kernel is to it",
      .example = "fusewright roofline --gpu H100 --bytes 1e9 --flops 1e11 --time-ms 0.5",
      .options =
          {{.name = "model",
            .kind = OptionKind::kInputPath,
            .help = "A model to count, in place of --bytes and --flops",
            .value_name = "MODEL.py|MODEL.pt2",
            .positional = true},
           {.name = "gpu",
            .help = "The card whose peaks to use, if not this machine's",
            .value_name = "NAME"},
           {.name = "bytes",
            .kind = OptionKind::kNumber,
            .help = "Bytes read plus bytes written",
            .minimum = 0},
           {.name = "flops", .kind = OptionKind::kNumber, .help = "Floating-point operations", .minimum = 0},
           {.name = "time-ms", .kind = OptionKind::kNumber, .help = "The measured time", .minimum = 0},
           {.name = "dtype",
            .help = "The arithmetic of --flops: fp64, fp32, tf32, fp16 (default), bf16, fp8, int8",
            .value_name = "T"},
           {.name = "plot",
            .kind = OptionKind::kOutputPath,
            .help = "Draw the roofline",
            .value_name = "FILE.svg"},
           {.name = "list-gpus", .kind = OptionKind::kFlag, .help = "List the known cards and their peaks"},
           {.name = "measure",
            .kind = OptionKind::kFlag,
            .help = "Find this machine's own peaks, and use them"},
           mode_option(""),
           seed_option(),
           gpu_id_option()},
      .needs_hardware = true,
      .run = run_roofline};
}

}  // namespace fusewright
