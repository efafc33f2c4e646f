// Finds the two entries of an AICore image in its ELF.
#include <elf.h>

#include "host.h"

namespace fake {

template <class Record> static Record record_at(const string &image, u64 offset) {
    if (offset > image.size() || sizeof(Record) > image.size() - offset) {
        refuse(INTERNAL_ERROR, "the AICore image is cut short");
    }
    Record record;
    memcpy(&record, image.data() + offset, sizeof record);
    return record;
}

static Elf64_Ehdr checked_header(const string &image) {
    auto header = record_at<Elf64_Ehdr>(image, 0);
    const string &arch = settings().device_arch;
    int machine = arch == "aarch64" ? EM_AARCH64 : EM_X86_64;
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_type != ET_DYN || header.e_machine != machine) {
        refuse(INTERNAL_ERROR, "the AICore image is no ELF shared object for %s", arch.c_str());
    }
    return header;
}

template <class Visit> static void each_export(const string &image, Visit visit) {
    Elf64_Ehdr header = checked_header(image);
    auto section = [&](u64 index) {
        return record_at<Elf64_Shdr>(image, header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    for (u64 index = 0; index < header.e_shnum; index++) {
        Elf64_Shdr table = section(index);
        if (table.sh_type != SHT_DYNSYM) continue;
        for (u64 at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
            auto symbol = record_at<Elf64_Sym>(image, table.sh_offset + at);
            u64 name = section(table.sh_link).sh_offset + symbol.st_name;
            bool named = record_at<char>(image, name) != 0;
            if (named && symbol.st_shndx != SHN_UNDEF) visit(string(image.c_str() + name));
        }
    }
}

static bool ends_with(const string &name, const string &end) {
    return name.size() > end.size() && name.substr(name.size() - end.size()) == end;
}

Kernel parse_core_image(const string &image) {
    Kernel kernel{Engine::Cores, "", {}};
    each_export(image, [&](const string &name) {
        if (!ends_with(name, "_mix_aic") && !ends_with(name, "_mix_aiv")) return;
        string &entry = kernel.entries[name.back() == 'v'];
        require(entry.empty(), "the AICore image exports more than one entry of a kind");
        entry = name;
    });
    const string &cube = kernel.entries[0], &vector = kernel.entries[1];
    if (!ends_with(cube, "_0_mix_aic") || vector != cube.substr(0, cube.size() - 1) + "v") {
        refuse(KERNEL_LOOKUP, "the AICore image needs <name>_0_mix_aic and <name>_0_mix_aiv");
    }
    return kernel;
}

}  // namespace fake
