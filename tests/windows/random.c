/* Rust takes its random numbers from bcryptprimitives.dll, which Wine 8 lacks. */

#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE to, SIZE_T len) {
    return RtlGenRandom(to, (ULONG)len);
}
