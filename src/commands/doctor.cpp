#include "commands/doctor.h"

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "driver/hardware.h"
#include "measure/host/python_host.h"
#include "measure/instruments.h"
#include "support/table.h"
#include "toolchain/host_compiler.h"

namespace fusewright {
namespace {

class Examination {
 public:
  // `examine` describes what it found, or throws an Error that says how to mend it. A part that is not
  // `needed` is only noted when it fails.
  bool check(const std::string& name, bool needed, const std::function<std::string()>& examine) {
    std::string status = "ok";
    std::string detail;
    try {
      detail = examine();
    } catch (const Error& error) {
      status = needed ? "failed" : "absent";
      detail = error.what();
    }
    passed_ = passed_ && status != "failed";
    checks_.push_back({{"name", name}, {"status", status}, {"detail", detail}});
    table_.add({name, status, replace_all(detail, "\n", " ")});
    return status == "ok";
  }

  Report report(const std::string& device) const {
    const std::string summary =
        passed_ ? fmt::format("Ready: kernels will run on the {}.\n", device == "cuda" ? "GPU" : "CPU")
                : "Not ready: mend what failed above.\n";
    return {{{"schema_version", 1},
             {"version", version()},
             {"ready", passed_},
             {"device", device},
             {"checks", checks_}},
            table_.render() + "\n" + summary,
            passed_};
  }

 private:
  Json checks_ = Json::array();
  Table table_;
  bool passed_ = true;
};

std::string describe_gpus() {
  std::string why_none;
  const std::vector<GpuFacts> gpus = gpu_facts(&why_none);
  if (gpus.empty())
    throw environment_error("{}. Check CUDA_VISIBLE_DEVICES, and that nvidia-smi lists one.", why_none);
  if (gpus[0].capability < kOldestCapability) {
    throw environment_error("{} is older than Ampere (sm_80), so kernels will run on the CPU.", gpus[0].name);
  }
  return join(gpus, "; ", [](const GpuFacts& gpu) {
    return fmt::format("{}, sm_{}, {}", gpu.name, gpu.capability,
                       format_bytes(static_cast<double>(gpu.memory_bytes)));
  });
}

std::string describe_driver() {
  int number = 0;
  try {
    cuda::api().driver_get_version(&number);
  } catch (const Error& error) {
    throw environment_error("{}. To use a GPU, install NVIDIA's driver.", error.what());
  }
  return fmt::format("CUDA {}.{}", number / 1000, number % 1000 / 10);
}

Report run_doctor(const Arguments& /*arguments*/, Progress& progress) {
  progress.stage("Checking this machine");
  Examination examination;
  std::optional<PythonHost> host;
  Json torch;
  const bool has_python = examination.check("Python", true, [&] {
    const Json python = host.emplace().call("machine.python", {});
    return fmt::format("{} at {}", python["version"].get<std::string>(),
                       python["executable"].get<std::string>());
  });
  const bool has_torch = has_python && examination.check("PyTorch", true, [&] {
    torch = host->call("machine.pytorch", {});
    return torch["version"].get<std::string>();
  });
  examination.check("CPU", true, [] {
    const CpuFacts cpu = cpu_facts();
    return fmt::format("{}, {} cores, {}", cpu.name, cpu.cores, cpu.vector_set);
  });
  const bool has_gpu = examination.check("NVIDIA driver", false, describe_driver) &&
                       examination.check("GPU", false, describe_gpus);
  examination.check("C++ compiler", !has_gpu, [] {
    const HostCompiler compiler;
    compiler.compile("#include <cmath>\nfloat root(float x) { return std::sqrt(x); }\n");
    return compiler.version();
  });
  if (has_torch) examination.check("NVRTC", has_gpu, [&] { return Nvrtc(torch["nvrtc"]).version(); });
  if (has_torch && has_gpu) {
    examination.check("PyTorch on the GPU", true, [&] {
      if (torch["gpus"] == 0) {
        throw environment_error("PyTorch sees no GPU. Install a wheel built for {} or older.",
                                describe_driver());
      }
      return "CUDA " + torch["cuda"].get<std::string>();
    });
    examination.check("GPU timing", true, [&] {
      constexpr int64_t kBytes = int64_t{256} << 20;
      const double us = open_instruments(0, {torch["nvrtc"], torch["cupti"]}).timer->plain_read_us(kBytes);
      return fmt::format("CUPTI works; a plain read runs at {}/s", format_bytes(kBytes / us * 1e6));
    });
  }
  return examination.report(has_gpu ? "cuda" : "cpu");
}

}  // namespace

Command doctor_command() {
  return {.name = "doctor",
          .summary = "Check Python, PyTorch, the compilers, the driver and the GPU",
          .example = "fusewright doctor",
          .needs_hardware = true,
          .run = run_doctor};
}

}  // namespace fusewright
