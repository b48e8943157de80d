fusewright_layer(jobs USES registry LIBRARIES deps::sqlite3)
# libpq is opened at run time, so only its header is needed here.
find_path(LIBPQ_INCLUDE_FOLDER libpq-fe.h PATH_SUFFIXES postgresql REQUIRED)
target_include_directories(fusewright_jobs SYSTEM PRIVATE ${LIBPQ_INCLUDE_FOLDER})
