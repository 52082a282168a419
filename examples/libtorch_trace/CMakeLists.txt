# cmake -B build -DCMAKE_PREFIX_PATH="$(python -c \
#   'import opscope, torch; print(f"{opscope.cmake_prefix_path};{torch.utils.cmake_prefix_path}")')"
# cmake --build build && build/replay
cmake_minimum_required(VERSION 3.25)
project(replay LANGUAGES CXX)

find_package(Torch REQUIRED)
find_package(opscope REQUIRED)

add_executable(replay replay.cpp)
target_link_libraries(replay PRIVATE opscope::trace)  # For CUDA, add ${TORCH_LIBRARIES}.
