#pragma once

#include "registry/command.h"

namespace fusewright {

inline Option gpu_id_option() {
  return {.name = "gpu-id",
          .kind = OptionKind::kInteger,
          .help = "Which of the machine's GPUs to use",
          .from_settings = true,
          .minimum = 0};
}

inline Option seed_option() {
  return {.name = "seed",
          .kind = OptionKind::kInteger,
          .help = "Seeds the model's weights and inputs",
          .default_value = "0",
          .minimum = 0};
}

inline Option mode_option(std::string default_mode) {
  return {.name = "mode",
          .kind = OptionKind::kChoice,
          .help = "The mode that the model runs in",
          .default_value = std::move(default_mode),
          .choices = {"eval", "train"}};
}

inline Option dynamic_option() {
  return {.name = "dynamic",
          .help = "A size that may change from call to call, and the input dimensions that have it",
          .value_name = "NAME=MIN..MAX@INPUT:DIM,...",
          .repeated = true};
}

inline Option config_option() {
  return {.name = "config",
          .kind = OptionKind::kInputPath,
          .help = "A TOML file that holds any of these options by name",
          .value_name = "FILE.toml"};
}

}  // namespace fusewright
