# The libraries that the Kineto importer needs. Debian has ISA-L only as a shared library.
find_library(OPSCOPE_ISAL isal)
set(ISA-L_FOUND ${OPSCOPE_ISAL})
opscope_require(ISA-L libisal-dev)
target_link_libraries(opscope_events PRIVATE ${OPSCOPE_ISAL} fmt::fmt-header-only)
