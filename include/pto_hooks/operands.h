// Describes the PTO library's operands and modes as plain data.
#pragma once

#include <cstring>
#include <limits>
#include <type_traits>

#include <simpler/tiles.h>

namespace simpler::tiles {

constexpr bool is_early_version = SIMPLER_PTO_VERSION == 1;

template <typename T, typename... Choices>
constexpr bool is_one_of = (std::is_same_v<T, Choices> || ...);

template <typename T>
constexpr simpler_element element_of() {
    constexpr bool is_signed = std::is_signed_v<T>;
    uint8_t code = SIMPLER_OTHER_TYPE;
    if (std::is_same_v<T, float>) code = SIMPLER_FLOAT32;
    // A compiler that has no bfloat16 gets half precision under that name.
    if (std::is_same_v<T, bfloat16_t>) code = SIMPLER_BFLOAT16;
    if (std::is_same_v<T, half>) code = SIMPLER_FLOAT16;
    if (std::is_integral_v<T> && sizeof(T) == 1) code = is_signed ? SIMPLER_INT8 : SIMPLER_UINT8;
    if (std::is_integral_v<T> && sizeof(T) == 2) code = is_signed ? SIMPLER_INT16 : SIMPLER_UINT16;
    if (std::is_integral_v<T> && sizeof(T) == 4) code = is_signed ? SIMPLER_INT32 : SIMPLER_UINT32;
    if (std::is_integral_v<T> && sizeof(T) == 8) code = is_signed ? SIMPLER_INT64 : SIMPLER_UINT64;
    if (std::is_same_v<T, bool>) code = SIMPLER_BOOL;
#if SIMPLER_PTO_VERSION > 1
    using namespace pto;
    if (IsTwinType<T>()) code = SIMPLER_PACKED_TYPE;
#endif
    return {code, sizeof(T)};
}

template <typename T>
constexpr bool is_number = element_of<T>().code < SIMPLER_PACKED_TYPE;

template <typename T>
uint64_t bits_of(T value) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return bits;
}

template <typename T>
uint64_t pad_of(pto::PadValue pad) {
    if constexpr (is_number<T>) {
        using Limits = std::numeric_limits<T>;
        if (pad == pto::PadValue::Max) return bits_of<T>(Limits::has_infinity ? Limits::infinity() : Limits::max());
        if (pad == pto::PadValue::Min) return bits_of<T>(Limits::has_infinity ? -Limits::infinity() : Limits::min());
    }
    return 0;
}

constexpr uint8_t buffer_of(pto::TileType type) {
    switch (type) {
    case pto::TileType::Vec: return SIMPLER_UB;
    case pto::TileType::Mat: return SIMPLER_L1;
    case pto::TileType::Left: return SIMPLER_L0A;
    case pto::TileType::Right: return SIMPLER_L0B;
    case pto::TileType::Acc: return SIMPLER_L0C;
    case pto::TileType::Bias: return SIMPLER_BIAS;
    case pto::TileType::Scaling: return SIMPLER_SCALING;
    default: return SIMPLER_OTHER_BUFFER;
    }
}

// The library keeps the small tables in the unified buffer.
inline const char *base_of(uint8_t buffer) {
    auto &memory = pto::NPUMemoryModel::Instance();
    switch (buffer) {
    case SIMPLER_L1: return memory.GetL1Base();
    case SIMPLER_L0A: return memory.GetL0ABase();
    case SIMPLER_L0B: return memory.GetL0BBase();
    case SIMPLER_L0C: return memory.GetL0CBase();
    default: return memory.GetUBBase();
    }
}

// Finds where in its buffer a tile lies.
[[gnu::noinline]] static void locate(simpler_tile &tile) {
    auto &memory = pto::NPUMemoryModel::Instance();
    tile.offset = tile.address - reinterpret_cast<uintptr_t>(base_of(tile.buffer));
    // The later version lists its registers first.
    const int region = tile.buffer < SIMPLER_OTHER_BUFFER ? tile.buffer : 0;
    const size_t bytes = memory.GetSizes()[region + !is_early_version];
    tile.buffer_bytes = bytes < UINT32_MAX ? bytes : UINT32_MAX;
#ifdef __PTO_AUTO__
    if (tile.offset >= bytes) tile.offset = UINT64_MAX;
#endif
}

template <typename T>
void describe_tile(simpler_tile &to, T &tile) {
    using Element = std::remove_cv_t<typename T::DType>;
    to = {
        .address = reinterpret_cast<uintptr_t>(tile.data()),
        .pad = pad_of<Element>(T::PadVal),
        .rows = T::Rows,
        .cols = T::Cols,
        .box_rows = T::isBoxedLayout ? T::InnerRows : 1,
        .box_cols = T::isBoxedLayout ? T::InnerCols : 1,
        .element = element_of<Element>(),
        .buffer = buffer_of(T::Loc),
        .is_row_major = T::isRowMajor,
        .is_box_row_major = T::isBoxedLayout ? T::isInnerRowMajor : T::isRowMajor,
        .is_padded = T::PadVal != pto::PadValue::Null,
    };
    if constexpr (T::ValidRow != 0) to.valid_rows = tile.GetValidRow();
    if constexpr (T::ValidCol != 0) to.valid_cols = tile.GetValidCol();
    locate(to);
}

template <typename T>
void describe_global(simpler_global &to, T &global) {
    to.address = reinterpret_cast<uintptr_t>(global.data());
    for (int axis = 0; axis < 5; axis++) to.shape[axis] = global.GetShape(axis), to.strides[axis] = global.GetStride(axis);
    to.element = element_of<std::remove_cv_t<typename T::DType>>();
    to.layout = T::layout == pto::Layout::ND ? SIMPLER_LAYOUT_ND :
                T::layout == pto::Layout::DN ? SIMPLER_LAYOUT_DN :
                T::layout == pto::Layout::NZ ? SIMPLER_LAYOUT_NZ :
                                               SIMPLER_LAYOUT_OTHER;
}

template <auto Id, auto Direction, auto SlotBytes, auto Slots, auto... Rest>
simpler_fifo fifo_of(pto::TPipe<Id, Direction, SlotBytes, Slots, Rest...> &pipe) {
    constexpr bool options[] = {static_cast<bool>(Rest)..., false, false, false};
    return {reinterpret_cast<uintptr_t>(pipe.fifo.GM_SLOT_BUFFER), SlotBytes, Slots, Id, options[2]};
}

// Notes a mode, which is a template argument or an argument of an enum type.
template <typename T>
void describe_mode(simpler_settings &to, T mode) {
    using namespace pto;
    if constexpr (std::is_same_v<T, AtomicType>) {
        to.is_atomic_add = mode == T::AtomicAdd;
    } else if constexpr (std::is_same_v<T, RoundMode>) {
        if (mode <= T::CAST_ODD) to.rounding = static_cast<uint8_t>(mode);
    } else if constexpr (std::is_same_v<T, TileSplitAxis>) {
        to.is_split = mode != T::TILE_NO_SPLIT;
    } else if constexpr (std::is_same_v<T, ReluPreMode>) {
        to.needs_library |= mode != T::NoRelu;
    } else if constexpr (std::is_same_v<T, SaturationMode>) {
        to.needs_library |= mode != T::OFF;
    } else if constexpr (is_one_of<T, AccPhase, STPhase>) {
        to.has_unit_flag = mode != T::Unspecified;
#if SIMPLER_PTO_VERSION > 1
    } else if constexpr (std::is_same_v<T, Coalesce>) {
        to.is_by_row = mode == T::Row;
    } else if constexpr (std::is_same_v<T, ScatterAtomicOp>) {
        to.is_atomic_add = mode != T::None;
    } else if constexpr (is_one_of<T, GatherOOB, ScatterOOB>) {
        to.out_of_range = mode == T::Undefined ? SIMPLER_INDEX_FOLLOW :
                          mode == T::Clamp     ? SIMPLER_INDEX_CLAMP :
                          mode == T::Wrap      ? SIMPLER_INDEX_WRAP :
                                                 SIMPLER_INDEX_SKIP;
#endif
    } else {
        // These change nothing on a CPU.
        to.needs_library |= !is_one_of<T, AccToVecMode, DivAlgorithm, ExpAlgorithm, SqrtAlgorithm, RsqrtAlgorithm>;
    }
}

// Adds one argument of an instruction to `event`, whose operands are `operands`.
template <typename T>
void describe(simpler_event &event, simpler_operand *operands, T &argument) {
    using Plain = std::remove_cv_t<T>;
    if constexpr (std::is_enum_v<Plain>) {
        describe_mode<Plain>(event.settings, argument);
    } else if constexpr (!std::is_same_v<Plain, bool>) {
        simpler_operand &to = operands[event.operand_count++];
        to.kind = SIMPLER_OPERAND_OPAQUE;
        if constexpr (pto::is_tile_data_v<Plain>) {
            to.kind = SIMPLER_OPERAND_TILE;
            describe_tile(to.tile, const_cast<Plain &>(argument));
            // A load and a fill read a custom pad differently.
            event.settings.needs_library |= Plain::PadVal > pto::PadValue::Min;
        } else if constexpr (pto::is_global_data_v<Plain>) {
            to.kind = SIMPLER_OPERAND_GLOBAL;
            describe_global(to.global, const_cast<Plain &>(argument));
        } else if constexpr (is_number<Plain>) {
            to.kind = SIMPLER_OPERAND_SCALAR;
            to.scalar = {bits_of<Plain>(argument), element_of<Plain>()};
        } else if constexpr (requires { tiles::fifo_of(argument); }) {
            to.kind = SIMPLER_OPERAND_FIFO;
            to.fifo = tiles::fifo_of(argument);
        }
    }
}

}  // namespace simpler::tiles
