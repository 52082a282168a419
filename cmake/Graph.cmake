# The graph library, and what the tracer adds to the package.
opscope_layer(graph graph)

# src/replay is compiled on the user's machine, against the user's torch, with a copy of the graphs.
function(opscope_install_tracer_sources root)
  install(DIRECTORY src/graph src/replay DESTINATION ${root}/share/opscope/src
    PATTERN onnx EXCLUDE)
endfunction()

if(OPSCOPE_PYTHON)
  nanobind_add_module(_graph NOSTRIP NB_SUPPRESS_WARNINGS NB_DOMAIN opscope_graph
    src/bindings/graph/module.cpp)
  target_link_libraries(_graph PRIVATE opscope_graph)
  # A private libstdc++, for the reason that _core has one.
  target_link_options(_graph PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL
    LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/graph_extension.map)
endif()

if(SKBUILD)
  install(TARGETS _graph DESTINATION opscope/tracing)
  opscope_install_tracer_sources(opscope)
  opscope_install_tracer_sources(${SKBUILD_DATA_DIR})
else()
  opscope_install_tracer_sources(.)
endif()

if(OPSCOPE_TESTS)
  cmake_language(DEFER CALL target_link_libraries opscope_tests PRIVATE opscope_graph)
endif()
