find_package(GTest REQUIRED)

# vtc_add_unit_test(NAME SOURCE... LINK LIBRARY...)
function(vtc_add_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main
                                        ${ARG_LINK})
  # Test bodies are mostly macro expansions, which are slow to optimise.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                           ${PROJECT_BINARY_DIR}/test/unit)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_subdirectory(CAPI)
add_subdirectory(Driver)
add_subdirectory(Planning)
add_subdirectory(Memory)
add_subdirectory(Runtime)
add_subdirectory(IndexMap)
add_subdirectory(Tuning)
add_subdirectory(Proof)
add_subdirectory(Release)
