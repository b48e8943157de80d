fusewright_layer(cli USES commands server mcp EXCLUDE "/main\\.cpp$")

add_executable(fusewright main.cpp)
target_link_libraries(fusewright PRIVATE fusewright_cli)

if(SKBUILD)
  install(TARGETS fusewright DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS fusewright DESTINATION bin)
endif()
