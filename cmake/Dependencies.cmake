# Finds the libraries that opscope builds with, or stops with the line that installs them.
function(opscope_require package debian_package)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR
      "${package} was not found. Install it with: sudo apt-get install ${debian_package}")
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
