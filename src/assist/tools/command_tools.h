#pragma once

// The command table as tools, for the agent and for the MCP server.

#include <stop_token>
#include <string>
#include <vector>

#include "assist/llm/language_model.h"
#include "registry/command.h"

namespace fusewright {

inline constexpr const char* kRunToolCommand = "run-tool";

// The commands that may be tools, with names such as "jobs_list".
std::vector<Command> tools_from(const std::vector<Command>& table);

const Command& command_named(const std::vector<Command>& commands, std::string_view name);

Json argument_schema(const Command& tool);
std::string tool_description(const Command& tool);

// Whether it changes nothing, runs none of the user's code, and so needs nobody's leave.
bool only_looks(const Command& tool);
bool runs_on_a_target(const Command& tool);
bool calls_language_model(const Command& tool, const Arguments& arguments);

// Runs a tool in a child process, so that it can be stopped and can print nothing of its own. Throws Stopped,
// or the tool's own Error. Only a tool that calls the language model is given `key`.
Report run_tool(const Command& tool, const Arguments& arguments, const std::string& key, Progress& progress,
                const std::stop_token& stop);

// The child's side of that.
Command run_tool_command(const std::vector<Command>& tools);

// A text file as UTF-8, however it was saved.
std::string read_text(const Path& path);

}  // namespace fusewright
