// pto::Event, which the library defines only for an NPU. Here it is a flag between two pipes of one core.
#pragma once

namespace pto {

template <Op From, Op To, bool IsIdChosen = true, event_t Id = EVENT_ID0>
class Event : public EventBaseTag {
    static constexpr pipe_t from = OpPipeEntry<From>::pipe, to = OpPipeEntry<To>::pipe;
    const event_t id = IsIdChosen ? next_id() : Id;

    static event_t next_id() {
        static thread_local unsigned count;
        return count++ % 8;
    }

public:
    Event() = default;
    [[gnu::always_inline]] Event(RecordEvent) { Record(); }
    [[gnu::always_inline]] Event &operator=(RecordEvent) { return Record(); }
    [[gnu::always_inline]] Event &Init() { return Record(); }

    [[gnu::always_inline]] Event &Record() {
        if (from != to) set_flag(from, to, id);
        return *this;
    }

    [[gnu::always_inline]] Event &Wait() {
        from == to ? pipe_barrier(from) : wait_flag(from, to, id);
        return *this;
    }
};

}  // namespace pto
