import java.util.Hashtable;
import java.util.List;
import javax.naming.NamingEnumeration;
import javax.naming.NamingException;
import javax.naming.directory.Attribute;
import javax.naming.directory.DirContext;
import javax.naming.directory.InitialDirContext;
import javax.naming.directory.SearchControls;
import javax.naming.directory.SearchResult;
import xmitq.exit.Close;
import xmitq.exit.Context;
import xmitq.exit.Refuse;
import xmitq.exit.SecurityExit;

/**
 * A security exit that accepts a partner only if an LDAP directory has an entry whose {@code cn} is the
 * partner's name. The entry's {@code uid} becomes the channel's user, which needs an [[access]] entry.
 *
 * <pre>
 * [channel.security_exit]
 * name = "directory"
 * url = "ldaps://ldap.example"
 * base = "ou=shops,dc=example"
 * bind_dn = "cn=xmitq,dc=example"        # Omit this and the password to search anonymously.
 * password = { env = "LDAP_PASSWORD" }
 * isolate = { network = true }
 * </pre>
 */
final class Directory implements SecurityExit {
    private static final String TIMEOUT_MILLISECONDS = "5000";

    @Override
    public List<String> settings() {
        return List.of("url", "base", "bind_dn", "password");
    }

    @Override
    public void onInit(Context context) {
        if (context.setting("url") == null || context.setting("base") == null) {
            throw new Close("`url` and `base` must say where the directory is");
        }
        if ((context.setting("bind_dn") == null) != (context.setting("password") == null)) {
            throw new Close("`bind_dn` and `password` must be set together");
        }
    }

    @Override
    public Turn onSecurity(Context context, int turn, byte[] token) throws NamingException {
        if (context.certificate() == null) {
            throw new Refuse("the channel must use TLS, because nothing else proves the partner's name");
        }
        DirContext directory = connect(context);
        try {
            return new Accept(findUser(directory, context.setting("base"), context.partner()));
        } finally {
            directory.close();
        }
    }

    private static DirContext connect(Context context) throws NamingException {
        Hashtable<String, String> options = new Hashtable<>();
        options.put(DirContext.INITIAL_CONTEXT_FACTORY, "com.sun.jndi.ldap.LdapCtxFactory");
        options.put(DirContext.PROVIDER_URL, context.setting("url"));
        options.put("com.sun.jndi.ldap.connect.timeout", TIMEOUT_MILLISECONDS);
        options.put("com.sun.jndi.ldap.read.timeout", TIMEOUT_MILLISECONDS);
        if (context.setting("bind_dn") != null) {
            options.put(DirContext.SECURITY_PRINCIPAL, context.setting("bind_dn"));
            options.put(DirContext.SECURITY_CREDENTIALS, context.setting("password"));
        }
        return new InitialDirContext(options);
    }

    private static String findUser(DirContext directory, String base, String partner) throws NamingException {
        SearchControls controls = new SearchControls();
        controls.setSearchScope(SearchControls.SUBTREE_SCOPE);
        controls.setReturningAttributes(new String[] {"uid"});
        // The name is passed as an argument, so that it cannot change the filter.
        NamingEnumeration<SearchResult> found = directory.search(base, "(cn={0})", new Object[] {partner}, controls);
        Attribute user = found.hasMore() ? found.next().getAttributes().get("uid") : null;
        if (user == null || found.hasMore()) {
            throw new Refuse("the directory does not have exactly one user for " + partner);
        }
        return user.get().toString();
    }
}
