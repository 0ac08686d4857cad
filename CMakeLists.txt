cmake_minimum_required(VERSION 3.31...4.5)
project(mlcore LANGUAGES CXX)

if(MSVC)
  message(FATAL_ERROR "mlcore needs GCC or Clang: on Windows, install it inside WSL (https://aka.ms/wsl)")
endif()

set(MLCORE_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")
option(MLCORE_CUDA_EMULATOR "Also build them for the emulator in tests/, as the device cuda-emulated" OFF)
option(MLCORE_WERROR "Treat compiler warnings as errors" OFF)
option(MLCORE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;$<$<BOOL:${MLCORE_WERROR}>:-Werror>>")
if(MLCORE_SANITIZE)
  set(MLCORE_CUDA OFF)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(MLCORE_SANITIZE)
endif()

# One library of kernels per instruction set. Each exports a single symbol, so the linker can never
# hand an inline function that holds wide instructions to another library.
set(KERNELS channel_sums conv conv_depthwise conv_direct conv_narrow conv_weight copy elementwise formula gather
            gemm gemm_thin loss matrix patches peak pool random reduce registry stages tile update warp winograd)
list(TRANSFORM KERNELS REPLACE ".+" "csrc/cpu/\\0.cpp")

function(add_kernels isa)
  add_library(kernels_${isa} MODULE ${KERNELS})
  target_compile_options(kernels_${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  set_target_properties(kernels_${isa} PROPERTIES PREFIX "_" SUFFIX ".so" UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  if(APPLE)
    target_link_options(kernels_${isa} PRIVATE LINKER:-exported_symbol,_mlcore_kernels)
  else()
    target_link_options(kernels_${isa} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/csrc/cpu/exports.map)
  endif()
  install(TARGETS kernels_${isa} DESTINATION mlcore)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  # GCC would park integers in vector registers, and take the multipliers' turns to fetch them back.
  set_source_files_properties(csrc/cpu/tile.cpp PROPERTIES COMPILE_OPTIONS
                              $<$<CXX_COMPILER_ID:GNU>:-mtune-ctrl=^inter_unit_moves_to_vec$<COMMA>^inter_unit_moves_from_vec>)
  add_kernels(baseline)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
else()
  add_kernels(baseline)
endif()

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_native NO_EXTRAS csrc/module.cpp csrc/buffers.cpp csrc/devices.cpp csrc/dlpack.cpp csrc/memory.cpp
                    csrc/plans.cpp csrc/recorder.cpp csrc/cpu/backend.cpp csrc/cpu/team.cpp)
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
target_link_libraries(_native PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS _native DESTINATION mlcore)

find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "This compiler has no OpenMP, so mlcore will run on one thread")
endif()

add_subdirectory(csrc/cuda)
if(MLCORE_CUDA_EMULATOR)
  add_subdirectory(tests/emulator)
endif()
