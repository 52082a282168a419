# cmake -B build -DCMAKE_PREFIX_PATH="$(python -c \
#   'import opscope, torch; print(f"{opscope.cmake_prefix_path};{torch.utils.cmake_prefix_path}")')"
# cmake --build build && build/train trace && opscope report trace
cmake_minimum_required(VERSION 3.25)
project(train LANGUAGES CXX)

find_package(Torch REQUIRED)
find_package(opscope REQUIRED)

add_executable(train train.cpp)
target_link_libraries(train PRIVATE opscope::opscope)  # For CUDA, add ${TORCH_LIBRARIES}.
