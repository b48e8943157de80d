fusewright_layer(server USES commands)
fusewright_embed(fusewright_server server_files BASE ${CMAKE_CURRENT_SOURCE_DIR} FILES ${CMAKE_CURRENT_SOURCE_DIR}/openapi.json)

file(GLOB_RECURSE web_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/web/*.html ${PROJECT_SOURCE_DIR}/web/*.js
     ${PROJECT_SOURCE_DIR}/web/*.css ${PROJECT_SOURCE_DIR}/web/*.svg ${PROJECT_SOURCE_DIR}/web/use_cases.json)
fusewright_embed(fusewright_server web_files BASE ${PROJECT_SOURCE_DIR}/web FILES ${web_files})

# The web app's editor and charts come from the system's packages.
set(web_libraries "")
foreach(file IN ITEMS codemirror/lib/codemirror.js codemirror/lib/codemirror.css codemirror/mode/python/python.js
                      codemirror/mode/clike/clike.js codemirror/addon/mode/multiplex.js chart.js/chart.js)
  string(MAKE_C_IDENTIFIER "JAVASCRIPT_${file}" found)
  find_file(${found} ${file} PATHS /usr/share/javascript NO_DEFAULT_PATH)
  if(NOT ${found})
    message(FATAL_ERROR "${file} was not found. ${FUSEWRIGHT_INSTALL_HINT}")
  endif()
  list(APPEND web_libraries ${${found}})
endforeach()
fusewright_embed(fusewright_server web_library_files BASE ${PROJECT_SOURCE_DIR}/web FILES ${web_libraries})
