# find_package(opscope) gives the targets opscope::opscope, the profiler, and opscope::trace, the
# tracer. PyTorch's C++ ABI changes with each release, so they are built in your project, against
# your torch, and only if you link them.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
if(NOT TARGET torch_cpu)
  find_dependency(Torch)
endif()

set(OPSCOPE_OPTIMIZATION -O2 CACHE STRING "How opscope is optimised, whatever the build type")

function(_opscope_add_library name)
  get_filename_component(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../opscope" ABSOLUTE)
  set(target opscope_libtorch_${name})
  list(TRANSFORM ARGN PREPEND "${root}/src/" OUTPUT_VARIABLE folders)
  add_library(${target} STATIC EXCLUDE_FROM_ALL)
  add_library(opscope::${name} ALIAS ${target})
  # Each folder is one translation unit, so that torch's headers are parsed few times.
  foreach(folder IN LISTS folders)
    file(GLOB sources "${folder}/*.cpp")
    file(RELATIVE_PATH group "${root}/src" "${folder}")
    string(MAKE_C_IDENTIFIER "${group}" group)
    target_sources(${target} PRIVATE ${sources})
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "${root}/include" PRIVATE "${root}/src")
  # NDEBUG as torch has it, even in a debug build: RecordFunction has debug-only members.
  target_compile_definitions(${target} PRIVATE NDEBUG)
  target_compile_options(${target} PRIVATE ${OPSCOPE_OPTIMIZATION} -fno-access-control)
  # The CPU half of torch only: whether to link the CUDA half is the program's choice.
  target_include_directories(${target} SYSTEM PUBLIC ${TORCH_INCLUDE_DIRS})
  target_link_libraries(${target} PUBLIC torch_cpu Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

if(NOT TARGET opscope::opscope)
  _opscope_add_library(opscope format machine record adapters/torch adapters/cupti adapters/libtorch)
  _opscope_add_library(trace graph graph/passes replay replay/kernel replay/libtorch)
  target_link_libraries(opscope_libtorch_trace PRIVATE opscope::opscope)
  target_compile_options(opscope_libtorch_trace PRIVATE -ffp-contract=off -Wno-psabi)
  option(OPSCOPE_TRACE_AVX2 "Build the tracer for processors with AVX2 and FMA" OFF)
  if(OPSCOPE_TRACE_AVX2)
    target_compile_options(opscope_libtorch_trace PRIVATE -mavx2 -mfma -mf16c)
    target_compile_definitions(opscope_libtorch_trace PRIVATE CPU_CAPABILITY=AVX2 CPU_CAPABILITY_AVX2)
  endif()
endif()
