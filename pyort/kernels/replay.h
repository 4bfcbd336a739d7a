/* What Python calls. cffi reads this file too. */

enum instruction_set { PORTABLE, AVX2, AVX512 };
enum { REPLAY_DONE = -1, REPLAY_CANCELED = -2, MAX_ARGUMENT_WORDS = 128 };

struct team;

bool supports(enum instruction_set instruction_set);
bool supports_vnni(void);

/* The floats in a vector, and in a row of a packed panel. */
int64_t lanes_of(enum instruction_set instruction_set);
int64_t panel_width_of(enum instruction_set instruction_set);

/* The address of a kernel, or 0. */
int64_t find_kernel(enum instruction_set instruction_set, const char *name);

/* Makes a list of calls. Each is a kernel's address, its number of argument words, its number of patches, the words,
 * and the patches; 0 ends the list. A patch is (word, base, size), and sets that word to bases[base] + sizes[size].
 * Returns the index of a call that failed, or a REPLAY_ value. `canceled` and `seconds` may be NULL. */
int64_t replay(const int64_t *calls, void *const *bases, const int64_t *sizes, struct team *team, uintptr_t canceled,
               double *seconds);

struct team *team_create(int size, bool spins);
void team_destroy(struct team *team);
