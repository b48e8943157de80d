#pragma once

#include <vector>

#include "jobs/api/api.h"
#include "jobs/file_store.h"
#include "registry/command.h"
#include "server/sessions.h"

namespace fusewright {

// The app's own files, which are public, and signing in to it.
void add_web_app_routes(Api& api, SessionStore& sessions, const std::optional<std::string>& language_model);

// What the app asks of the router itself rather than of a worker: definitions, the corpus, and reports on
// uploads. `table` is the whole command table.
void add_workbench_routes(Api& api, const FileStore& files, const std::vector<Command>& table);

}  // namespace fusewright
