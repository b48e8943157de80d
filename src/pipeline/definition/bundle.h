#pragma once

#include <map>
#include <string>
#include <vector>

#include "pipeline/definition/definition.h"

namespace fusewright {

// A model file whose get_inputs() gives one scenario's inputs, and whose make_inputs(name) gives any.
std::string reference_source(const Definition& definition, size_t scenario = 0);

// What goes with a kernel: reference.py, test_kernel.py and benchmark.py, which need only PyTorch, and the
// judge's test_cases.json unless the model makes its own inputs.
std::map<std::string, std::string> companion_files(const Definition& definition);

// Joins the module of each scenario into one file, whose ModelNew chooses by its inputs' shapes and dtypes.
std::string kernel_file(const Definition& definition, const std::vector<std::string>& modules);

// The bytes of a zip file that holds the kernel, its companions and the definition in one folder.
std::string bundle_zip(const Definition& definition, const Json& document, const std::string& kernel);

}  // namespace fusewright
