cmake_minimum_required(VERSION 3.25)
project(opscope VERSION 0.1.0 LANGUAGES CXX)

option(OPSCOPE_PYTHON "Build the Python extension" OFF)
option(OPSCOPE_TESTS "Build the C++ tests" OFF)
option(OPSCOPE_WERROR "Treat warnings as errors" OFF)
option(OPSCOPE_UNITY "Compile each folder as one unit: faster from scratch, slower after an edit" ON)
set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(OPSCOPE_CCACHE ccache)
if(OPSCOPE_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, builds for other Pythons share all but the extensions.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${OPSCOPE_CCACHE})
endif()

include(cmake/Dependencies.cmake)

if(OPSCOPE_SANITIZE)
  add_compile_options(-fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OPSCOPE_SANITIZE})
endif()

add_library(opscope_settings INTERFACE)
target_include_directories(opscope_settings INTERFACE src)
target_compile_options(opscope_settings INTERFACE -fno-plt -Wall -Wextra $<$<BOOL:${OPSCOPE_WERROR}>:-Werror>)
# GCC 12 sees overlaps in std::string that are not there (its bug 105651).
target_compile_options(opscope_settings INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# Designated initialisers leave out the members that are zero.
target_compile_options(opscope_settings INTERFACE -Wno-missing-field-initializers)
target_compile_definitions(opscope_settings INTERFACE OPSCOPE_VERSION="${PROJECT_VERSION}")

function(opscope_unite target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(REPLACE ${PROJECT_SOURCE_DIR}/ "" group ${folder})
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPSCOPE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# A library made of the sources in and below some folders under src.
function(opscope_layer name folders)
  list(TRANSFORM folders REPLACE "(.+)" "src/\\1/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
  add_library(opscope_${name} STATIC ${sources})
  target_link_libraries(opscope_${name} PUBLIC opscope_settings ${ARGN})
  opscope_unite(opscope_${name})
endfunction()

opscope_layer(format format Threads::Threads)
opscope_layer(machine machine)
opscope_layer(record record opscope_format opscope_machine)
opscope_layer(sampling sampling opscope_record)
opscope_layer(cupti adapters/cupti opscope_record ${CMAKE_DL_LIBS})
# CUPTI's functions are called with integers in place of the enums of its headers.
target_compile_options(opscope_cupti PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
include(cmake/Reading.cmake)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # GCC would clear each Event with `rep stos`, which takes longer than decoding it.
  target_compile_options(opscope_reading PRIVATE
    $<$<CONFIG:Release>:-mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign>)
  # It would also load two fields at once that were just stored apart, which stalls the processor.
  target_compile_options(opscope_reading PRIVATE $<$<CONFIG:Release>:-fno-tree-slp-vectorize>)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(opscope ${cli_sources})
target_link_libraries(opscope PRIVATE opscope_sampling opscope_reading CLI11::CLI11)
opscope_unite(opscope)

# What is compiled on the user's machine, against the user's torch.
function(opscope_install_sources root)
  install(DIRECTORY include DESTINATION ${root}/share/opscope)
  install(DIRECTORY src/format src/machine src/record DESTINATION ${root}/share/opscope/src)
  install(DIRECTORY src/adapters/cuda_memory src/adapters/cupti src/adapters/libtorch src/adapters/torch
    DESTINATION ${root}/share/opscope/src/adapters)
  install(FILES cmake/opscopeConfig.cmake DESTINATION ${root}/share/cmake/opscope)
endfunction()

if(NOT SKBUILD)
  install(TARGETS opscope)
  opscope_install_sources(.)
endif()

if(OPSCOPE_PYTHON)
  include(cmake/Package.cmake)
endif()

include(cmake/Graph.cmake)

if(OPSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
