fusewright_layer(runtime USES plan driver EXCLUDE "/api/")

# Every engine carries this library.
add_library(fusewright_engine SHARED api/c_api.cpp)
target_link_libraries(fusewright_engine PRIVATE fusewright_runtime)
target_link_options(fusewright_engine PRIVATE -s -Wl,--exclude-libs,ALL)
