file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(opscope_tests ${test_sources})
target_link_libraries(opscope_tests PRIVATE opscope_sampling opscope_reading GTest::gtest_main)
opscope_unite(opscope_tests)

include(GoogleTest)
gtest_discover_tests(opscope_tests DISCOVERY_MODE PRE_TEST)
