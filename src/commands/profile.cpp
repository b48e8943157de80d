#include "commands/profile.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "profile/changes.h"
#include "profile/collect.h"
#include "profile/peaks.h"
#include "profile/read/readers.h"
#include "profile/report.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

Option top_option() {
  return {.name = "top",
          .kind = OptionKind::kInteger,
          .help = "How many kernels to print",
          .default_value = "10",
          .minimum = 1};
}

MetricFilter metric_filter(const Arguments& arguments) {
  return [patterns = arguments.texts("metric")](std::string_view name) {
    const std::string whole(name);
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), whole.c_str(), 0) == 0;
    });
  };
}

Profile chosen_part_of(const Path& path, const Arguments& arguments) {
  Profile profile = read_profile(path, metric_filter(arguments));
  if (arguments.has("kernel")) {
    const std::string part = arguments.text("kernel");
    std::erase_if(profile.kernels, [&](const ProfiledKernel& kernel) {
      return kernel.launch.name.find(part) == std::string::npos;
    });
    if (profile.kernels.empty()) throw input_error("{}: no kernel has '{}' in its name", path.string(), part);
  }
  const std::optional<Peaks> named =
      arguments.has("gpu") ? std::optional(gpu_named(arguments.text("gpu"))) : std::nullopt;
  std::map<std::string, std::optional<Peaks>> known;
  for (ProfiledKernel& kernel : profile.kernels) {
    ProfiledDevice& device = kernel.device;
    if (device.multiprocessors > 0) continue;
    if (!known.contains(device.name)) known[device.name] = named ? named : find_gpu(device.name);
    const std::optional<Peaks>& card = known[device.name];
    if (!card) continue;
    device.multiprocessors = card->multiprocessors;
    if (device.capability == 0) device.capability = card->capability;
    if (device.name.empty()) device.name = card->name;
  }
  return profile;
}

std::string metrics_text(const Profile& profile, const MetricFilter& wanted) {
  Table table;
  for (const ProfiledKernel& kernel : profile.kernels) {
    for (const auto& [name, value] : kernel.metrics.all()) {
      if (wanted(name)) table.add({kernel_label(kernel.launch.name), name, fmt::format("{:.12g}", value)});
    }
  }
  const std::string text = table.render();
  return text.empty() ? "No metric matches --metric. A pattern may use * and ?.\n" : text;
}

Report run_profile_analyze(const Arguments& arguments, Progress& /*progress*/) {
  const Profile profile = chosen_part_of(arguments.path("file"), arguments);
  const auto top = static_cast<size_t>(arguments.integer("top"));
  Report report{.data = profile_json(profile)};
  if (const std::optional<Path> earlier = arguments.optional_path("compare")) {
    const Profile before = chosen_part_of(*earlier, arguments);
    report.data["comparison"] = changes_json(before, profile);
    report.text =
        printable(fmt::format("Before: {}\nAfter:  {}\n\n", earlier->string(), arguments.text("file"))) +
        changes_text(before, profile, top);
  } else {
    report.text = profile_text(profile, top);
  }
  if (arguments.has("metric")) report.text += "\n" + metrics_text(profile, metric_filter(arguments));
  return report;
}

Report run_profile_run(const Arguments& arguments, Progress& progress) {
  const Collection collection =
      collect_profile({.command = arguments.texts("command"),
                       .profiler = arguments.text("profiler"),
                       .kernel_pattern = arguments.has("kernel") ? arguments.text("kernel") : "",
                       .launch_skip = arguments.integer("launch-skip"),
                       .launch_count = arguments.integer("launch-count"),
                       .limit = Seconds(arguments.number("timeout")),
                       .output = arguments.optional_path("output")},
                      progress);
  Report report{.data = profile_json(collection.profile.value_or(Profile{.format = "none"})),
                .passed = collection.status.succeeded()};
  report.data["profiler"] = collection.profiler;
  report.data["report"] = collection.saved ? Json(collection.saved->string()) : Json();
  report.data["command"] = {{"succeeded", report.passed},
                            {"status", collection.status.describe()},
                            {"seconds", collection.seconds},
                            {"output", last_lines(collection.output, 200)}};
  report.text = collection.profile ? profile_text(*collection.profile, arguments.integer("top"))
                                   : fmt::format("No kernels were seen. The command took {}.\n",
                                                 format_microseconds(collection.seconds * 1e6));
  for (const std::string& note : collection.notes) {
    report.data["warnings"].push_back(note);
    report.text += "\n" + printable(note) + "\n";
  }
  if (collection.saved) report.text += fmt::format("\nSaved {}\n", collection.saved->string());
  if (!report.passed) {
    report.text += fmt::format("\nThe command {}. Its last output:\n{}\n", collection.status.describe(),
                               printable(indent(last_lines(collection.output, 15), "  ")));
  }
  return report;
}

}  // namespace

Command profile_analyze_command() {
  return {
      .name = "profile analyze",
      .summary = "Read a profiler's report or trace, and say what to change",
      .example = "fusewright profile analyze new.ncu-rep --compare old.ncu-rep",
      .options =
          {{.name = "file",
            .kind = OptionKind::kInputPath,
            .help = "From Nsight Compute, Nsight Systems, torch.profiler or rocprof, or an AMD ISA listing",
            .value_name = "FILE",
            .positional = true,
            .required = true},
           {.name = "compare",
            .kind = OptionKind::kInputPath,
            .help = "An earlier run to compare with",
            .value_name = "FILE"},
           {.name = "kernel", .help = "Only kernels with this in their names"},
           {.name = "metric",
            .help = "Also give the metrics that match, such as 'dram__*'",
            .value_name = "PATTERN",
            .repeated = true},
           {.name = "gpu", .help = "The card that ran, for a file that does not say", .value_name = "NAME"},
           top_option()},
      .run = run_profile_analyze};
}

Command profile_run_command() {
  return {.name = "profile run",
          .summary = "Run a command under the installed profiler, and say what to change",
          .example = "fusewright profile run --output matmul.ncu-rep -- python matmul.py",
          .options = {{.name = "command",
                       .help = "The program and its arguments, after --",
                       .value_name = "COMMAND",
                       .positional = true,
                       .required = true,
                       .repeated = true},
                      {.name = "output",
                       .kind = OptionKind::kOutputPath,
                       .help = "Keep the report, with the profiler's own extension",
                       .value_name = "FILE",
                       .short_name = 'o'},
                      {.name = "profiler",
                       .kind = OptionKind::kChoice,
                       .help = "Which to use; timing needs none installed",
                       .default_value = "auto",
                       .choices = {"auto", "ncu", "nsys", "rocprof", "timing"}},
                      {.name = "kernel",
                       .help = "With ncu, only kernels whose names match",
                       .value_name = "REGEX"},
                      {.name = "launch-skip",
                       .kind = OptionKind::kInteger,
                       .help = "With ncu, launches to pass over first",
                       .default_value = "0",
                       .minimum = 0},
                      {.name = "launch-count",
                       .kind = OptionKind::kInteger,
                       .help = "With ncu, the most launches to profile",
                       .default_value = "100",
                       .minimum = 1},
                      {.name = "timeout",
                       .kind = OptionKind::kNumber,
                       .help = "The longest that the command may take",
                       .value_name = "SECONDS",
                       .default_value = "3600",
                       .minimum = 0},
                      top_option()},
          .needs_hardware = true,
          .run = run_profile_run};
}

}  // namespace fusewright
