# Finds the libraries that opscope builds with, or stops with the line that installs them.
function(opscope_require package debian_package)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR
      "${package} was not found. Install it with: sudo apt-get install ${debian_package}")
  endif()
endfunction()

# For a library that has no CMake package. Its header's folder joins OPSCOPE_HEADER_FOLDERS. With
# further arguments, the first library of those names becomes OPSCOPE_<name>.
function(opscope_find name debian_package header)
  find_path(OPSCOPE_${name}_HEADERS ${header})
  set(${name}_FOUND ${OPSCOPE_${name}_HEADERS})
  opscope_require(${name} ${debian_package})
  set(OPSCOPE_HEADER_FOLDERS ${OPSCOPE_HEADER_FOLDERS} ${OPSCOPE_${name}_HEADERS} PARENT_SCOPE)
  if(ARGN)
    find_library(OPSCOPE_${name} NAMES ${ARGN} REQUIRED)
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(fmt 9 QUIET)
opscope_require(fmt libfmt-dev)
find_package(CLI11 2 QUIET)
opscope_require(CLI11 libcli11-dev)
find_package(nlohmann_json 3.9 QUIET)
opscope_require(nlohmann_json nlohmann-json3-dev)
find_package(cereal QUIET)
opscope_require(cereal libcereal-dev)
opscope_find(asio libasio-dev asio/thread_pool.hpp)
opscope_find(protozero libprotozero-dev protozero/pbf_writer.hpp)
opscope_find(robin_map robin-map-dev tsl/robin_map.h)
opscope_find(xxhash libxxhash-dev xxhash.h)
# Static where Debian has them so. It has ISA-L only as a shared library.
opscope_find(isal libisal-dev isa-l/igzip_lib.h isal)
opscope_find(utf8proc libutf8proc-dev utf8proc.h libutf8proc.a utf8proc)
opscope_find(zstd libzstd-dev zstd.h libzstd.a zstd)

if(OPSCOPE_TESTS)
  find_package(GTest QUIET)
  opscope_require(GTest "libgtest-dev libgmock-dev")
endif()

if(OPSCOPE_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
  opscope_require(Python python3-dev)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
  if(NOT nanobind_FOUND)
    message(FATAL_ERROR
      "nanobind was not found. Install it with: ${Python_EXECUTABLE} -m pip install nanobind")
  endif()
endif()
