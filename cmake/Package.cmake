# The Python extension, and what else goes into the wheel.
opscope_layer(cpython adapters/cpython opscope_sampling Python::Module ${CMAKE_DL_LIBS})

file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE opscope_cpython opscope_cupti opscope_reading ${CMAKE_DL_LIBS})
opscope_unite(_core)

# A private libstdc++: the extension may load before torch, and the system's copy would then
# stand in for the newer one that a conda torch needs.
target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/extension.map)
target_link_options(opscope PRIVATE -static-libstdc++)

# ISA-L is the one shared library that not every Linux has, so the wheel carries it.
function(opscope_bundle target folder search_path)
  file(REAL_PATH ${OPSCOPE_isal} library)
  cmake_path(GET library FILENAME file)
  string(REGEX MATCH "^.*\\.so\\.[0-9]+" name ${file})
  if(name)
    install(FILES ${library} DESTINATION ${folder} RENAME ${name})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH ${search_path})
  endif()
endfunction()

if(SKBUILD)
  install(TARGETS _core DESTINATION opscope)
  install(TARGETS opscope DESTINATION ${SKBUILD_SCRIPTS_DIR})
  opscope_bundle(_core opscope/lib $ORIGIN/lib)
  opscope_bundle(opscope ${SKBUILD_DATA_DIR}/lib/opscope $ORIGIN/../lib/opscope)
  # The licences of what is compiled in or carried, where the system has them.
  foreach(package libasio-dev libcereal-dev libcli11-dev libfmt-dev libisal2 libprotozero-dev
      libutf8proc-dev libxxhash-dev libzstd-dev nlohmann-json3-dev robin-map-dev)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION opscope/share/licences
      RENAME ${package} OPTIONAL)
  endforeach()
  # Inside the package for the first-use build, and in the environment's prefix for find_package.
  opscope_install_sources(opscope)
  opscope_install_sources(${SKBUILD_DATA_DIR})
endif()
