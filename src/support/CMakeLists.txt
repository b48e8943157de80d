fusewright_layer(support USES base driver LIBRARIES deps::archive)
fusewright_static_library(sqlite3 sqlite3)
target_link_libraries(fusewright_support PRIVATE deps::sqlite3)
