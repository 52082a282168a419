# The Python extension, and what else goes into the wheel.
opscope_layer(cpython adapters/cpython opscope_record Python::Module)

file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE opscope_cpython opscope_cupti opscope_output ${CMAKE_DL_LIBS})

# A private libstdc++: the extension may load before torch, and the system's copy would then
# stand in for the newer one that a conda torch needs.
target_link_options(_core PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/extension.map)
target_link_options(opscope PRIVATE -static-libstdc++)

if(SKBUILD)
  install(TARGETS _core DESTINATION opscope)
  install(TARGETS opscope DESTINATION ${SKBUILD_SCRIPTS_DIR})
  # Inside the package for the first-use build, and in the environment's prefix for find_package.
  opscope_install_sources(opscope)
  opscope_install_sources(${SKBUILD_DATA_DIR})
endif()
