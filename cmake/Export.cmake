# What the exporters need.
find_library(OPSCOPE_ISAL isal)
find_path(OPSCOPE_PROTOZERO protozero/pbf_writer.hpp)
set(ISA-L_FOUND ${OPSCOPE_ISAL})
set(protozero_FOUND ${OPSCOPE_PROTOZERO})
opscope_require(ISA-L libisal-dev)
opscope_require(protozero libprotozero-dev)
target_include_directories(opscope_output SYSTEM PRIVATE ${OPSCOPE_PROTOZERO})
target_link_libraries(opscope_output PRIVATE ${OPSCOPE_ISAL})
