# Everything that reads a trace.
opscope_layer(reading "io;model;import;attribution;analysis;findings;views;render;export;query"
  opscope_format opscope_machine fmt::fmt-header-only cereal::cereal nlohmann_json::nlohmann_json)
target_include_directories(opscope_reading SYSTEM PUBLIC ${OPSCOPE_HEADER_FOLDERS})
target_link_libraries(opscope_reading PRIVATE ${OPSCOPE_isal} ${OPSCOPE_utf8proc} ${OPSCOPE_zstd})

set(page_folder ${PROJECT_SOURCE_DIR}/src/render/page)
set(page_source ${PROJECT_BINARY_DIR}/page_source.cpp)
file(GLOB page_files CONFIGURE_DEPENDS ${page_folder}/*.html ${page_folder}/*.css ${page_folder}/*.js)
add_custom_command(OUTPUT ${page_source}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page_folder} -DOUTPUT=${page_source}
    -P ${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake
  DEPENDS ${page_files} ${CMAKE_CURRENT_LIST_DIR}/EmbedPage.cmake
  COMMENT "Embedding the HTML report's page")
target_sources(opscope_reading PRIVATE ${page_source})
# On its own, so that a change to the page compiles nothing else.
set_source_files_properties(${page_source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
