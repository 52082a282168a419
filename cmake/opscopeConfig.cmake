# find_package(opscope) gives the target opscope::opscope. PyTorch's C++ ABI changes with each
# release, so the library is built in your project, against your torch.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(NOT TARGET torch_cpu)
  find_dependency(Torch)
endif()

if(NOT TARGET opscope::opscope)
  get_filename_component(_opscope_root "${CMAKE_CURRENT_LIST_DIR}/../../opscope" ABSOLUTE)
  file(GLOB_RECURSE _opscope_sources "${_opscope_root}/src/*.cpp")
  add_library(opscope_libtorch STATIC EXCLUDE_FROM_ALL ${_opscope_sources})
  add_library(opscope::opscope ALIAS opscope_libtorch)
  set_target_properties(opscope_libtorch PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(opscope_libtorch PUBLIC cxx_std_20)
  target_include_directories(opscope_libtorch
    PUBLIC "${_opscope_root}/include" PRIVATE "${_opscope_root}/src")
  # NDEBUG as torch has it, even in a debug build: RecordFunction has debug-only members.
  target_compile_definitions(opscope_libtorch PRIVATE NDEBUG)
  target_compile_options(opscope_libtorch PRIVATE -O2 -fno-access-control)
  # The CPU half of torch only: whether to link the CUDA half is the program's choice.
  target_include_directories(opscope_libtorch SYSTEM PUBLIC ${TORCH_INCLUDE_DIRS})
  target_link_libraries(opscope_libtorch PUBLIC torch_cpu Threads::Threads)
endif()
